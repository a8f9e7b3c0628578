package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/prometheus/procfs"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/rig"
)

var kills = flag.Int("kills", 20, "how many times TestKilledAgentLeavesNothing kills one")

func watchWithAgent(t *testing.T, p *puppet, flags ...string) *rig.Agent {
	t.Helper()
	a := rig.StartAgent(t, nil, append(flags, "--pid", strconv.Itoa(p.pid))...)
	a.AwaitLoop("the puppet", hasPID(p.pid))
	return a
}

func storedStalls(a *rig.Agent) (ended []instrument.Event) {
	var list struct{ Events []instrument.Event }
	a.Get("/api/v1/events", &list)
	for _, e := range list.Events {
		if e.Type == instrument.Stall && e.State == instrument.Ended {
			ended = append(ended, e)
		}
	}
	return ended
}

// bpfMaps returns the ids of the maps that a process holds.
func bpfMaps(pid int) (ids []ebpf.MapID) {
	files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fdinfo/*", pid))
	for _, file := range files {
		info, _ := os.ReadFile(file)
		if match := regexp.MustCompile(`map_id:\s+(\d+)`).FindSubmatch(info); match != nil {
			id, _ := strconv.Atoi(string(match[1]))
			ids = append(ids, ebpf.MapID(id))
		}
	}
	return ids
}

// entries counts what a process's hash maps hold.
func entries(t *testing.T, pid int) (n int) {
	for _, id := range bpfMaps(pid) {
		table, err := ebpf.NewMapFromID(id)
		if err != nil {
			continue
		}
		if table.Type() == ebpf.Hash || table.Type() == ebpf.LRUHash {
			var key, value []byte
			for all := table.Iterate(); all.Next(&key, &value); {
				n++
			}
		}
		if err := table.Close(); err != nil {
			t.Fatal(err)
		}
	}
	return n
}

// footprint returns a process's open descriptors and its own memory in megabytes.
func footprint(t *testing.T, pid int) (descriptors int, megabytes float64) {
	t.Helper()
	process, err := procfs.NewProc(pid)
	if err != nil {
		t.Fatal(err)
	}
	descriptors, _ = process.FileDescriptorsLen()
	status, err := process.NewStatus()
	if err != nil {
		t.Fatal(err)
	}
	return descriptors, float64(status.RssAnon) / 1e6
}

// collection matches what Go prints of a garbage collection, with the megabytes that it found alive.
var collection = regexp.MustCompile(`->(\d+) MB, \d+ MB goal`)

// tracingCollections starts a host-wide agent whose heap liveHeap can read.
func tracingCollections(h *host) *rig.Agent {
	return rig.StartAgent(h.t, append(slices.Clone(h.enter), "env", "GODEBUG=gctrace=1"), "--include", "*")
}

// liveHeap makes an agent collect its garbage a few times, and returns the fewest megabytes that were alive.
// Unlike the resident set, that does not move with the collector's timing.
func liveHeap(a *rig.Agent) (megabytes int) {
	before := len(a.Output())
	var found [][]string
	for megabytes = math.MaxInt; len(found) < 6; found = collection.FindAllStringSubmatch(a.Output()[before:], -1) {
		a.Loops()
	}
	for _, match := range found {
		alive, _ := strconv.Atoi(match[1])
		megabytes = min(megabytes, alive)
	}
	return megabytes
}

func TestKilledAgentLeavesNothing(t *testing.T) {
	node := adopt(t, rig.Start(t, rig.Command("node", "testdata/puppet.js")))
	random := rand.New(rand.NewPCG(9, 9))
	var maps []ebpf.MapID
	for kill := range *kills {
		l := rig.StartLoopscope(t, nil, "watch", "--pid", strconv.Itoa(node.pid))
		if kill%2 == 0 { // while it attaches
			node.begin("busy 150")
			time.Sleep(time.Duration(random.IntN(150)) * time.Millisecond)
		} else {
			l.Await("watching")
			node.do("timers 10")
			node.begin("cpu 250")
			l.Await("stalled")
		}
		maps = append(maps, bpfMaps(l.PID())...)
		l.Signal(syscall.SIGKILL)
		l.Wait()
		node.finish()
	}

	// A program that is still attached would keep its maps.
	for _, id := range maps {
		rig.Eventually(t, "the agent's maps to go", func() bool {
			table, err := ebpf.NewMapFromID(id)
			return err != nil || table.Close() != nil
		})
	}
	if node.do("timers 3"); len(maps) == 0 {
		t.Error("no agent got as far as loading")
	}
}

func TestChurnLeavesNothing(t *testing.T) {
	h := newHost(t)
	p := adopt(t, h.start(puppetPath(t)))
	a := tracingCollections(h)
	a.AwaitLoop("the puppet", hasPID(p.pid))
	// Winding back the namespace's counter has each id used again many times.
	h.start("sh", "-c", "while :; do echo 500 >/proc/sys/kernel/ns_last_pid; sleep 0.1; done")
	agent, _ := strconv.Atoi(rig.Output(t, "pgrep", "-P", strconv.Itoa(a.PID())))

	var descriptors, held, megabytes [2]int
	for round := range 2 {
		p.do("churn 5000")
		rig.Eventually(t, "the churn to end", func() bool { return strings.Count(p.Output(), "churned") > round })
		time.Sleep(3 * time.Second)
		descriptors[round], _ = footprint(t, agent)
		held[round], megabytes[round] = entries(t, agent), liveHeap(a)
	}
	t.Logf("after 5,000 and 10,000: %v descriptors, %v map entries, %v MB", descriptors, held, megabytes)
	// A round has 6,250 loops, so keeping 500 bytes of each would show.
	if descriptors[1] > descriptors[0]+3 || held[1] > 0 || megabytes[1] > megabytes[0]+2 {
		t.Error("something grows")
	}

	r := a.Report()
	expectNoEvents(t, r)
	for _, loop := range r.Loops {
		if loop.Iterations != 1 || loop.PID == p.pid && (loop.Service != "puppet" || loop.TID == p.pid) {
			t.Fatalf("misattributed: %+v", loop)
		}
	}
	// Each is one loop, and the quarter that run another program are two.
	if len(r.Loops) != 12_500 {
		t.Errorf("%d loops, want 12500", len(r.Loops))
	}
	awaitStall(t, a.Loopscope, p.do("sleep 300"))
}

func TestStormInManyLoopsIsFoldedAndBounded(t *testing.T) {
	p := startPuppet(t)
	a := watchWithAgent(t, p, "--max-loops", "201")
	p.do("mob 250")
	a.Await("raise --max-loops")
	a.AwaitEvent("a fold", func(e instrument.Event) bool { return e.Count > 1 })
	_, megabytes := footprint(t, a.PID())
	a.Stop()

	r := a.Report()
	t.Logf("%.0f MB", megabytes)
	if expectEveryStallTold(t, r); len(r.Loops) != 201 || r.Drops["loops"] != 50 || megabytes > 200 {
		t.Errorf("%d loops, with drops %v", len(r.Loops), r.Drops)
	}
}

func expectEveryStallTold(t *testing.T, r rig.Report) {
	t.Helper()
	var counted, told uint64
	for _, loop := range r.Loops {
		for _, n := range loop.Stalls {
			counted += n
		}
	}
	for _, e := range r.Events {
		if e.State == instrument.Ended {
			told += uint64(max(e.Count, 1))
		}
	}
	if t.Logf("%d stalls in %d reports, with drops %v", counted, len(r.Events), r.Drops); told != counted {
		t.Errorf("the events tell of %d stalls", told)
	}
}

func TestStormOfManyCulpritsIsBounded(t *testing.T) {
	node := rig.Start(t, rig.Command("node", "testdata/storm.js"))
	l := watch(t, node.PID(), "--duration", "12s")
	l.Wait()
	r := l.Report()
	expectEveryStallTold(t, r)
	// Three quotas of 1 MB and 16 KB a second, and a short line for what is open or folded at the end.
	if text, _ := json.Marshal(r.Events); len(text) > 4.5e6 || r.Drops["storm_stacks"] == 0 {
		t.Errorf("%d bytes, with drops %v", len(text), r.Drops)
	}
}

func TestKernelStoppedAgentCatchesUp(t *testing.T) {
	p := startPuppet(t)
	a := watchWithAgent(t, p, "--threshold", slack(50*time.Millisecond).String())
	a.Signal(syscall.SIGSTOP)
	p.do("duty 500")
	missed := p.do("sleep 700")
	p.do("duty 500")
	a.Signal(syscall.SIGCONT)

	awaitStall(t, a.Loopscope, missed)
	p.do("duty 300")
	rig.Eventually(t, "the stall in the history", func() bool { return len(storedStalls(a)) == 1 })
	if r := a.Report(); len(r.Events) != 1 {
		t.Errorf("%+v", r.Events)
	}
}

func TestAgentThatWakesInMidStallLosesNoEarlierOne(t *testing.T) {
	p := startPuppet(t)
	p.do("cpu 1")
	l := watch(t, p.pid)
	p.do("duty 200")
	l.Signal(syscall.SIGSTOP)
	p.begin("again 8")
	time.Sleep(700 * time.Millisecond)
	l.Signal(syscall.SIGCONT)
	p.finish()
	l.Stop()
	if stalls := l.Report().Latest(instrument.Stall); len(stalls) != 8 {
		t.Errorf("%d stalls, want 8", len(stalls))
	}
}

func TestFullDiskStopsNoWatching(t *testing.T) {
	p := startPuppet(t)
	l := rig.Start(t, rig.Command(rig.Binary(t), "watch", "--pid", strconv.Itoa(p.pid), "--json", "/dev/full"))
	l.Await("watching")
	p.do("sleep 300")
	l.Await("was stalled")
	p.do("lock 300")
	l.Await("waiting for a lock")
	if status := l.Stop(); status != 1 || !strings.Contains(l.Output(), "no space left") {
		t.Errorf("exit status %d", status)
	}
}

func TestSlowClientsHoldUpNothing(t *testing.T) {
	p := startPuppet(t)
	a := watchWithAgent(t, p)
	for i := range 200 {
		conn, err := net.Dial("tcp", strings.TrimPrefix(a.URL, "http://"))
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close() //nolint:errcheck // never read
		request := "GET /api/v1/stream HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer " + a.Token + "\r\n"
		if _, err := fmt.Fprint(conn, request, strings.Repeat("\r\n", i%2)); err != nil { // half never finish asking
			t.Fatal(err)
		}
	}
	p.do("crowd 100")
	for range 3 {
		awaitStall(t, a.Loopscope, p.do("sleep 300"))
	}
	rig.Eventually(t, "the stalls in the history", func() bool { return len(storedStalls(a)) == 3 })
}
