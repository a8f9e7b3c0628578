// Package packaging installs loopscope as its users do, outside the checkout.
package packaging

import (
	"debug/elf"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/loopscope/loopscope/internal/rig"
)

// expectMainJob starts an agent by a command that ends in its flags, and has it explain a stall.
func expectMainJob(t *testing.T, agent ...string) {
	t.Helper()
	node := rig.Start(t, rig.Command("node", "../testdata/puppet.js"))
	node.Await("ready")
	watcher := rig.Start(t, rig.Command(agent[0], append(agent[1:],
		"--pid", strconv.Itoa(node.PID()), "--listen", "127.0.0.1:0", "--data-dir", t.TempDir())...))
	watcher.Await("watching")
	node.Send("cpu 60000")
	watcher.Await(" at puppet.js:")
}

func expect(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func TestPackages(t *testing.T) {
	dist := t.TempDir()
	rig.Output(t, "env", "DIST="+dist, rig.Root()+"/deploy/build", "1.2.3")
	for architecture, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		binary, err := elf.Open(dist + "/loopscope-linux-" + architecture)
		if err != nil {
			t.Fatal(err)
		}
		if binary.Machine != machine || binary.Section(".interp") != nil || binary.Close() != nil {
			t.Errorf("the %s binary is not static, or not for that machine", architecture)
		}
	}
	for _, architecture := range []string{"x86_64", "aarch64"} {
		expect(t, rig.Output(t, "rpm", "--dbpath", t.TempDir(), "-qlp", dist+"/loopscope-1.2.3-1."+architecture+".rpm"), "/usr/bin/loopscope", "loopscope.service")
	}

	// dpkg installs into overlays that only this mount namespace has, and cannot see systemd.
	const install = `set -e
mount -t tmpfs none "$0"
mount -t tmpfs none /run
for folder in usr etc var; do
	mkdir "$0/$folder" "$0/$folder.work"
	mount -t overlay -o "lowerdir=/$folder,upperdir=$0/$folder,workdir=$0/$folder.work" none "/$folder"
done
dpkg -i "$1" >"$0/log" 2>&1 || { cat "$0/log"; exit 1; }
shift
exec "$@"`
	installed := func(command ...string) []string {
		return append([]string{"unshare", "--mount", "sh", "-c", install, t.TempDir(), dist + "/loopscope_1.2.3_" + runtime.GOARCH + ".deb"}, command...)
	}
	expect(t, rig.Output(t, installed("loopscope", "--version")...), "1.2.3")
	expect(t, rig.Output(t, installed("bash", "-c", ". /usr/share/bash-completion/completions/loopscope && complete -p loopscope")...), "loopscope")
	expect(t, rig.Output(t, installed("cat", "/usr/share/doc/loopscope/third-party-licences.txt")...), "github.com/cilium/ebpf", "uPlot")
	expect(t, rig.Output(t, installed("sh", "-c", "cd /usr/share/doc/loopscope && cat copyright LICENSES/*")...), "Apache License", "MIT License", "GNU GENERAL")
	if complaints := rig.Output(t, installed("systemd-analyze", "verify", "/usr/lib/systemd/system/loopscope.service")...); strings.Contains(complaints, "loopscope") {
		t.Error(complaints)
	}
	expectMainJob(t, installed("loopscope", "agent")...)
}

func TestCloneRunsAndIsImported(t *testing.T) {
	clone, module := filepath.Join(t.TempDir(), "loopscope"), t.TempDir()
	rig.Output(t, "git", "-c", "safe.directory=*", "clone", "--quiet", "file://"+rig.Root(), clone)
	rig.Output(t, clone+"/scripts/run", "--help") // builds, however long that takes
	expectMainJob(t, clone+"/scripts/run")

	for name, text := range map[string]string{
		"go.mod": "module example.com/user\n\ngo 1.26.0\n\nreplace github.com/loopscope/loopscope => " + clone + "\n",
		"main.go": `package main

import (
	"context"
	"time"

	"github.com/loopscope/loopscope/loop"
)

func main() {
	l, _ := loop.New(loop.Config{})
	l.After(time.Millisecond, func() { println("the timer has fired") })
	l.Run(context.Background())
}
`,
	} {
		if err := os.WriteFile(filepath.Join(module, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	expect(t, rig.Output(t, "go", "run", "-C", module, "-mod=mod", "."), "the timer has fired")
}

func TestHelmChart(t *testing.T) {
	helm, chart := rig.Tool(t, "helm/bin/helm"), rig.Root()+"/deploy/helm/loopscope"
	rig.Output(t, helm, "lint", "--strict", chart)
	expect(t, rig.Output(t, helm, "template", "watch", chart),
		"kind: DaemonSet", "privileged: false", "CHECKPOINT_RESTORE]", "kind: Secret", "secretKeyRef: { name: watch, key: token }", `"127.0.0.1:7070"`)

	chosen := rig.Output(t, helm, "template", "watch", chart, "--set", "existingSecret=mine,expose=true,sysAdmin=true,env.LOOPSCOPE_MAX_LOOPS=4096")
	expect(t, chosen, "name: mine, key: token", "SYS_ADMIN]", `":7070"`, `value: "4096"`)
	if strings.Contains(chosen, "kind: Secret") {
		t.Error("the chart makes a Secret beside the given one")
	}
}
