package otelloop

import (
	"cmp"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	semconv "go.opentelemetry.io/otel/semconv/v1.45.0"

	"github.com/loopscope/loopscope/instrument"
)

// instanceSpace is the UUID namespace that the conventions give for service.instance.id.
var instanceSpace = uuid.MustParse("4d63009a-8d0f-11ee-aad7-4c796ed8e320")

// resources describes processes.
type resources struct {
	host string
	// declared is all that OTEL_RESOURCE_ATTRIBUTES and OTEL_SERVICE_NAME say, service the name in
	// it, and common the part that is true of every process on the host.
	declared, common []attribute.KeyValue
	service          string
	self             instrument.Identity
}

func newResources() *resources {
	host, _ := os.Hostname()
	executable, _ := os.Executable()
	declared := resource.Environment()
	service, _ := declared.Set().Value(semconv.ServiceNameKey)
	return &resources{
		host:     host,
		declared: declared.Attributes(),
		common:   slices.DeleteFunc(declared.Attributes(), describesOneProcess),
		service:  service.AsString(),
		self:     instrument.Identity{Service: "loopscope", PID: os.Getpid(), Executable: executable, ProcessStart: time.Now()},
	}
}

// describesOneProcess reports whether an attribute, set on loopscope, would be false of its neighbours.
func describesOneProcess(a attribute.KeyValue) bool {
	switch space, rest, _ := strings.Cut(string(a.Key), "."); space {
	case "service", "process", "container":
		return true
	case "k8s":
		return !strings.HasPrefix(rest, "cluster.") && !strings.HasPrefix(rest, "node.")
	}
	return false
}

// of returns the attributes of a loop's process. Where a key repeats, the last value holds.
// A process with the service name that loopscope was given, as under `loopscope run`, takes
// all the attributes given with it.
func (r *resources) of(id *instrument.Identity) []attribute.KeyValue {
	given := r.common
	unnamedSelf := r.service == "" && id == &r.self
	if unnamedSelf || id.Service == r.service {
		given = r.declared
	}
	instance := uuid.NewSHA1(instanceSpace, []byte(r.host+" "+processKey(id)))
	return slices.Concat(
		known(text(semconv.HostNameKey, r.host), semconv.ServiceInstanceID(instance.String())),
		given,
		processAttributes(id),
	)
}

// overriding returns a resource for a provider that lays it over the environment's, as the SDK's
// do. The declared attributes that are not the process's are therefore set empty, and are not sent.
func (r *resources) overriding(id *instrument.Identity) *resource.Resource {
	var blanks []attribute.KeyValue
	for _, a := range r.declared {
		blanks = append(blanks, a.Key.String(""))
	}
	return resource.NewWithAttributes(semconv.SchemaURL, append(blanks, r.of(id)...)...)
}

// runtimeNames has the runtimes that their own SDKs call by another name.
var runtimeNames = map[string]string{instrument.RuntimeNode: "nodejs", instrument.RuntimeEmbedded: "go", "python": "cpython"}

func processAttributes(id *instrument.Identity) []attribute.KeyValue {
	var program, created string
	if id.Executable != "" {
		program = path.Base(id.Executable)
	}
	if !id.ProcessStart.IsZero() {
		created = id.ProcessStart.UTC().Format("2006-01-02T15:04:05.000Z")
	}
	return known(
		text(semconv.ServiceNameKey, id.Service),
		semconv.ProcessPID(id.PID),
		semconv.ProcessCreationTime(created),
		text(semconv.ProcessExecutableNameKey, program),
		text(semconv.ProcessExecutablePathKey, id.Executable),
		text(semconv.ProcessRuntimeNameKey, cmp.Or(runtimeNames[id.Runtime], id.Runtime)),
		text(semconv.ProcessRuntimeVersionKey, id.RuntimeVersion),
		text(semconv.ContainerIDKey, id.Container),
		text(semconv.ContainerNameKey, id.ContainerName),
		text(semconv.K8SPodUIDKey, id.PodUID),
		text(semconv.K8SPodNameKey, id.Pod),
		text(semconv.K8SNamespaceNameKey, id.Namespace),
	)
}
