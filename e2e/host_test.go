package e2e

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/rig"
)

// host is a PID and mount namespace of the test's own, in which an agent may watch everything.
type host struct {
	t *testing.T
	// enter is the command that runs another inside.
	enter []string
}

func newHost(t *testing.T) *host {
	t.Helper()
	init := rig.Start(t, rig.Command("unshare", "--pid", "--kill-child", "--mount-proc", "sh", "-c", "echo up; exec sleep 100000"))
	init.Await("up")
	namespaces := fmt.Sprintf("/proc/%d/ns/", init.PID())
	return &host{t, []string{"nsenter", "--pid=" + namespaces + "pid_for_children", "--mount=" + namespaces + "mnt", "--wd=.", "--"}}
}

func (h *host) start(command ...string) *rig.Process {
	line := slices.Concat(h.enter, command)
	return rig.Start(h.t, rig.Command(line[0], line[1:]...))
}

func (h *host) agent(flags ...string) *rig.Agent { return rig.StartAgent(h.t, h.enter, flags...) }

func hasPID(pid int) func(instrument.Summary) bool {
	return func(loop instrument.Summary) bool { return loop.PID == pid }
}

func TestKernelHostWideKeepsToItsNamespace(t *testing.T) {
	h, path := newHost(t), puppetPath(t)
	outside := startPuppet(t)
	before := adopt(t, h.start(path))
	a := h.agent()
	after := adopt(t, h.start(path))
	a.AwaitLoop("the loop that was there", hasPID(before.pid))
	a.AwaitLoop("the loop that came", hasPID(after.pid))

	outside.do("sleep 300")
	before.do("sleep 300")
	loop := a.AwaitLoop("its long stretch", func(loop instrument.Summary) bool { return loop.PID == before.pid && loop.Lag.MaxMS >= 300 })
	if !loop.Quiet || len(a.Loops()) != 2 {
		t.Errorf("an unknown program is not listed quietly, or not alone: %+v", a.Loops())
	}
	expectNoEvents(t, a.Report())

	after.Send("exit 0")
	a.AwaitLoop("the exit", func(loop instrument.Summary) bool {
		return loop.PID == after.pid && loop.Liveness == instrument.LiveExited
	})
}

func TestKernelIncludeAndExclude(t *testing.T) {
	h, path := newHost(t), puppetPath(t)
	puppets := map[string]*puppet{}
	for _, name := range []string{"shop-api", "shop-batch", "other"} {
		puppets[name] = adopt(t, h.start("env", "OTEL_SERVICE_NAME="+name, path))
	}
	a := h.agent("--include", "shop-*", "--exclude", "*batch")
	a.AwaitLoop("the included loop", hasPID(puppets["shop-api"].pid))
	puppets["other"].do("sleep 300")
	puppets["shop-batch"].do("sleep 300")
	awaitStall(t, a.Loopscope, puppets["shop-api"].do("sleep 300"))
	if loops, stalls := a.Loops(), a.Report().Latest(instrument.Stall); len(loops) != 1 || len(stalls) != 1 {
		t.Errorf("%d loops and %d stalls, want one of each", len(loops), len(stalls))
	}
}

func TestKernelContainerInAChosenCgroup(t *testing.T) {
	id := strings.Repeat("c0", 32)
	group := newCgroup(t, "pids", "docker-"+id+".scope")
	a := rig.StartAgent(t, nil, "--cgroup", group.path)
	startPuppet(t)

	// The program has its own pids, and its file exists only in its own mounts.
	const contain = `echo $$ >"$0/cgroup.procs" && exec /usr/bin/unshare --pid --kill-child --mount-proc sh -c 'mount -t tmpfs none /mnt && cp "$0" /mnt/inside && exec /mnt/inside' "$1"`
	p := adopt(t, rig.Start(t, rig.Command("sh", "-c", contain, group.path, puppetPath(t))))
	loop := a.AwaitLoop("the contained loop", func(loop instrument.Summary) bool { return loop.Service == "inside" })
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", loop.PID))
	if p.pid != 1 || err != nil || !strings.Contains(string(status), "NSpid:\t"+strconv.Itoa(loop.PID)+"\t1\n") {
		t.Errorf("pid %d is not the agent's number for the container's first process", loop.PID)
	}
	if e := awaitStall(t, a.Loopscope, p.do("sleep 400")); e.Container != id || e.Culprit() == nil || len(a.Loops()) != 1 {
		t.Errorf("container %q, %d loops: %s", e.Container, len(a.Loops()), e.Summary)
	}
}

func TestLoopInAPodHasItsNames(t *testing.T) {
	const uid = "0b6f1c9e-52d1-4c7a-9d3e-7a1f5e8c2b40"
	id := strings.Repeat("d1", 32)
	group := newCgroup(t, "pids", "pod"+uid+"-cri-containerd-"+id+".scope")
	h := newHost(t)
	// The link that the kubelet keeps for each container, in the mounts of this host alone.
	rig.Output(t, append(h.enter, "sh", "-c", `mount -t tmpfs none /var/log && mkdir /var/log/containers && ln -s /dev/null "/var/log/containers/$0"`,
		"api-7d9f_shop_server-"+id+".log")...)
	h.start("sh", "-c", `echo $$ >"$0/cgroup.procs" && exec "$1"`, group.path, puppetPath(t)).Await("ready")

	loop := h.agent("--include", "shop").AwaitLoop("the pod's loop", func(instrument.Summary) bool { return true })
	if got, want := []string{loop.Pod, loop.Namespace, loop.ContainerName, loop.PodUID, loop.Container}, []string{"api-7d9f", "shop", "server", uid, id}; !slices.Equal(got, want) {
		t.Errorf("%q, want %q", got, want)
	}
}

func TestKernelMountsAreLeftAlone(t *testing.T) {
	before, _ := os.ReadFile("/proc/self/mountinfo")
	l, p := runPuppet(t, "--tracepoints")
	p.do("cpu 1")
	for _, pid := range []int{os.Getpid(), l.PID()} {
		if during, err := os.ReadFile(fmt.Sprintf("/proc/%d/mountinfo", pid)); err != nil || string(during) != string(before) {
			t.Errorf("the mounts of %d have changed (%v):\n%s", pid, err, during)
		}
	}
}
