// Package telemetry tests loopscope against a real Collector, Prometheus and Jaeger.
package telemetry

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/loopscope/loopscope/internal/rig"
	"github.com/loopscope/loopscope/internal/rig/otlptest"
)

// isolated runs body in a copy of the test that has a network namespace of its own. There every
// program can have its default port, and nothing can be reached but what the test starts.
func isolated(t *testing.T, body func()) {
	const inside = "TELEMETRY_TEST_ISOLATED"
	if os.Getenv(inside) != "" {
		run(t, "ip", "link", "set", "lo", "up")
		body()
		return
	}
	rig.Binary(t) // while modules can still be fetched
	cmd := rig.Command(os.Args[0], "-test.v", "-test.timeout=3m", "-test.run=^"+strings.ReplaceAll(t.Name(), "/", "$/^")+"$")
	cmd.Env = append(cmd.Env, inside+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	if output, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(output), "--- PASS: "+t.Name()) {
		t.Fatalf("%v\n%s", err, output)
	}
}

func run(t *testing.T, name string, arguments ...string) {
	t.Helper()
	if output, err := rig.Command(name, arguments...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", name, err, output)
	}
}

func deployed(name string) string { return filepath.Join(rig.Root(), "deploy", name) }

func awaitListener(t *testing.T, addresses ...string) {
	t.Helper()
	for _, address := range addresses {
		rig.Eventually(t, "a listener at "+address, func() bool {
			conn, err := net.Dial("tcp", address)
			return err == nil && conn.Close() == nil
		})
	}
}

// startCollector runs deploy/collector.yaml with the receiver as all its back ends.
func startCollector(t *testing.T, receiver *otlptest.Receiver, flags ...string) *rig.Process {
	cmd := rig.Command(rig.Tool(t, "backends/otelcol"), append([]string{"--config", deployed("collector.yaml")}, flags...)...)
	cmd.Env = append(cmd.Env, "TRACES_ENDPOINT="+receiver.URL, "METRICS_ENDPOINT="+receiver.URL, "LOGS_ENDPOINT="+receiver.URL)
	collector := rig.Start(t, cmd)
	awaitListener(t, "127.0.0.1:4317", "127.0.0.1:4318")
	return collector
}

// startJaeger runs Jaeger with OTLP on the default ports, and returns the address of its API.
func startJaeger(t *testing.T) string {
	cmd := rig.Command(rig.Tool(t, "backends/all-in-one"),
		"--admin.http.host-port=127.0.0.1:14269",
		"--collector.grpc-server.host-port=127.0.0.1:14250", "--collector.http-server.host-port=127.0.0.1:14268",
		"--collector.otlp.grpc.host-port=127.0.0.1:4317", "--collector.otlp.http.host-port=127.0.0.1:4318",
		"--query.grpc-server.host-port=127.0.0.1:16685", "--query.http-server.host-port=127.0.0.1:16686")
	cmd.Env = append(cmd.Env, "OTEL_TRACES_SAMPLER=always_off") // it would trace itself
	rig.Start(t, cmd)
	awaitListener(t, "127.0.0.1:4317", "127.0.0.1:16686")
	return "http://127.0.0.1:16686/api"
}

// service is the command of a Node program that stalls when its input says "stall MILLISECONDS".
func service(t *testing.T) []string {
	return []string{rig.Tool(t, "node22/bin/node"), filepath.Join("testdata", "service.js")}
}

// runService starts the service, named checkout, under "loopscope run". It returns its pid too.
func runService(t *testing.T, environment ...string) (*rig.Loopscope, string) {
	l := rig.StartLoopscope(t, append(environment, "OTEL_SERVICE_NAME=checkout"), "run", append([]string{"--"}, service(t)...)...)
	return l, l.Await("ready")
}

// startService starts the service by itself, with a name that only it knows.
func startService(t *testing.T) (*rig.Process, string) {
	cmd := rig.Command(service(t)[0], service(t)[1:]...)
	cmd.Env = append(cmd.Env, "OTEL_SERVICE_NAME=checkout")
	p := rig.Start(t, cmd)
	return p, p.Await("ready")
}

func get(t *testing.T, url, token string) (status int, body []byte) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	must(t, err)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	body, err = io.ReadAll(response.Body)
	must(t, err)
	must(t, response.Body.Close())
	return response.StatusCode, body
}

func getJSON(t *testing.T, url string, into any) {
	t.Helper()
	status, body := get(t, url, "")
	if status != http.StatusOK {
		t.Fatalf("%s: status %d: %s", url, status, body)
	}
	must(t, json.Unmarshal(body, into))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func within(t *testing.T, what string, got, low, high float64) {
	t.Helper()
	if !(low <= got && got <= high) {
		t.Errorf("%s: got %v, want %v to %v", what, got, low, high)
	}
}
