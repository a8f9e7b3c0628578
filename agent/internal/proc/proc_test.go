package proc

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/loopscope/loopscope/agent/internal/unwind/object"
	"github.com/loopscope/loopscope/internal/rig"
)

func declaredService(environment []string) string {
	return DeclaredService((&Launch{environment: environment}).Getenv)
}

func TestNames(t *testing.T) {
	for _, c := range [][2]string{
		{programName([]string{"postgres: alice payroll 10.0.0.1 SELECT"}, "/usr/bin/postgres"), "postgres"},
		{programName([]string{"/usr/bin/redis-server *:6379"}, "/usr/bin/redis-check-rdb"), "redis-server"},
		{programName([]string{"worker:redis://:hunter2@db:6379"}, "/usr/bin/node"), "worker"},
		{programName([]string{"postgres://u:hunter2@h/db?password=hunter2"}, "/usr/bin/node"), "postgres"},
		{programName([]string{"api[token=hunter2]"}, "/usr/bin/node"), "api"},
		{Process{PID: 1}.Unread("api=hunter2").Service, "api"},
		{programName([]string{"/opt/My App/run"}, "/opt/My App/run"), "run"},
		{declaredService([]string{"OTEL_RESOURCE_ATTRIBUTES=key=secret, service.name = my%20api"}), "my api"},
		{declaredService([]string{"OTEL_RESOURCE_ATTRIBUTES=service.name=b", "OTEL_SERVICE_NAME=a"}), "a"},
		{declaredService([]string{"OTEL_SERVICE_NAME=", "PASSWORD=hunter2"}), ""},
	} {
		if c[0] != c[1] {
			t.Errorf("%q, want %q", c[0], c[1])
		}
	}
}

func TestContainerFromCgroup(t *testing.T) {
	id, uid := strings.Repeat("3f", 32), "0b6f1c9e-52d1-4c7a-9d3e-7a1f5e8c2b40"
	for line, want := range map[string][2]string{
		"0::/system.slice/docker-" + id + ".scope":              {id, ""},
		"4:memory:/docker/" + id:                                {id, ""},
		"0::/machine.slice/libpod-" + id + ".scope/container":   {id, ""},
		"0::/system.slice/docker-" + id + ".scope/init.scope":   {id, ""},
		"3:cpu:/kubepods/burstable/pod" + uid + "/" + id:        {id, uid},
		"0::/user.slice/user-1000.slice/session-3.scope":        {"", ""},
		"0::/machine.slice/libpod-conmon-" + id[:60] + ".scope": {"", ""},
		"0::/kubepods.slice/kubepods-pod" + strings.ReplaceAll(uid, "-", "_") + ".slice/cri-containerd-" + id + ".scope": {id, uid},
	} {
		if container, pod := parseCgroups([]string{line}); [2]string{container, pod} != want {
			t.Errorf("%s: container %q and pod %q", line, container, pod)
		}
	}
}

func TestPollersAreFoundAmongManyDescriptors(t *testing.T) {
	for range 5000 {
		fd := must(unix.Dup(2))
		defer unix.Close(fd) //nolint:errcheck // never used
	}
	poller := must(unix.EpollCreate1(unix.EPOLL_CLOEXEC))
	defer unix.Close(poller) //nolint:errcheck // never used
	if pollers := (Process{PID: os.Getpid()}).Pollers(); !slices.Contains(pollers, poller) {
		t.Errorf("%d is not among %v", poller, pollers)
	}
}

func FuzzNames(f *testing.F) {
	f.Add("OTEL_RESOURCE_ATTRIBUTES=service.name=a%20b\x00c")
	f.Fuzz(func(t *testing.T, line string) {
		list := strings.Split(line, "\x00")
		declaredService(list)
		parseCgroups(list)
		if name := programName(list, ""); !strings.Contains(line, name) {
			t.Errorf("%q is not in %q", name, line)
		}
	})
}

func FuzzBinary(f *testing.F) {
	f.Add(must(os.ReadFile("/bin/true")))
	f.Fuzz(func(t *testing.T, contents []byte) {
		answers.Purge()
		rig.AllocatesAtMost(t, 64<<20, func() {
			b := &Binary{parsed: func() (*object.File, error) { return object.Parse(object.InMemory(contents)) }}
			if version := b.VersionAfter("GLIBC_"); len(version) > 16 || b.Exports("absent") && !bytes.Contains(contents, []byte("absent")) {
				t.Errorf("version %q", version)
			}
		})
	})
}
