package identity

import (
	"bytes"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/loopscope/loopscope/agent/internal/unwind/object"
	"github.com/loopscope/loopscope/internal/rig"
)

func TestScriptIsFoundAndNoOtherArgument(t *testing.T) {
	files := []string{"server.js", "app.py", "hook.js", ".env", "/srv/my app/run", "secret.pem"}
	for line, want := range map[string]string{
		"node server.js --password hunter2":                "server.js",
		"node server":                                      "server",
		"node /srv/my~app/run":                             "/srv/my app/run",
		"node -r hook.js --env-file .env server.js":        "server.js",
		"node --max-old-space-size=4096 -- server.js":      "server.js",
		"node --some-new-option hunter2 server.js":         "server.js",
		"node moved.mjs secret.pem":                        "moved.mjs",
		"node gone secret.pem":                             "",
		"node -e connect('hunter2') secret.pem":            "",
		"node --eval=connect('hunter2') secret.pem":        "",
		"node - secret.pem":                                "",
		"python -u -X dev -W ignore app.py --token secret": "app.py",
		"python -m uvicorn main:app":                       "uvicorn",
		"python -Ompkg.worker hunter2":                     "pkg.worker",
		"python -uc connect('hunter2') secret.pem":         "",
		"python -cconnect('hunter2') secret.pem":           "",
		"redis secret.pem":                                 "",
	} {
		arguments := strings.Fields(line)
		for i := range arguments {
			arguments[i] = strings.ReplaceAll(arguments[i], "~", " ")
		}
		got, _ := interpreters[arguments[0]].script(arguments, func(name string) bool { return slices.Contains(files, name) })
		if got != want {
			t.Errorf("%s: %q, want %q", line, got, want)
		}
	}
}

func TestNames(t *testing.T) {
	for _, c := range [][2]string{
		{serviceOf("/srv/api/dist/index.js"), "api"},
		{serviceOf("/srv/api/worker.mjs"), "worker"},
		{serviceOf("/index.js"), "index"},
		{serviceOf("/usr/bin/uvicorn"), "uvicorn"},
		{programName([]string{"postgres: alice payroll 10.0.0.1 SELECT"}, "/usr/bin/postgres"), "postgres"},
		{programName([]string{"/usr/bin/redis-server *:6379"}, "/usr/bin/redis-check-rdb"), "redis-server"},
		{programName([]string{"worker:redis://:hunter2@db:6379"}, "/usr/bin/node"), "worker"},
		{programName([]string{"postgres://u:hunter2@h/db?password=hunter2"}, "/usr/bin/node"), "postgres"},
		{programName([]string{"api[token=hunter2]"}, "/usr/bin/node"), "api"},
		{Unread(1, 0, "api=hunter2").Identity.Service, "api"},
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

func TestAnotherProcessWithThePIDIsNotRead(t *testing.T) {
	if now := Read(os.Getpid(), 0, "old"); now.Runtime != Go || now.Identity.RuntimeVersion == "" {
		t.Errorf("this test is %+v", now)
	}
	if earlier := Read(os.Getpid(), 1, "old"); earlier.Identity.Service != "old" || earlier.Identity.Executable != "" {
		t.Errorf("a process that started at boot is %+v", earlier)
	}
}

func FuzzScript(f *testing.F) {
	f.Add("node\x00-r\x00a\x00b.js\x00c")
	f.Add("python\x00-m")
	f.Fuzz(func(t *testing.T, line string) {
		for _, in := range interpreters {
			if name, _ := in.script(strings.Split(line, "\x00"), func(string) bool { return false }); !strings.Contains(line, name) {
				t.Errorf("%q is not in %q", name, line)
			}
		}
		serviceOf(line)
		declaredService(strings.Split(line, "\x00"))
		parseCgroups([]string{line})
	})
}

func TestGoVersion(t *testing.T) {
	if got := examine("/proc/self/exe"); got.runtime != Go || got.version == "" || !strings.HasPrefix(runtime.Version(), "go"+got.version) {
		t.Errorf("got %+v, want %s", got, runtime.Version())
	}
}

func FuzzBinary(f *testing.F) {
	seed, err := os.ReadFile("/bin/true")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(bytes.ReplaceAll(seed, []byte("nl_langinfo"), []byte("x_PyRuntime")))
	f.Fuzz(func(t *testing.T, contents []byte) {
		rig.AllocatesAtMost(t, 64<<20, func() {
			if b := parseBinary(object.InMemory(contents)); b.runtime.Name == "" || len(b.version) > 16 {
				t.Errorf("%+v", b)
			}
		})
	})
}
