package libuv_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/rig"
)

// isolated returns a command that runs in namespaces of its own, with nothing but loopback and
// with its name server there.
func isolated(t *testing.T, command ...string) []string {
	folder := t.TempDir()
	for name, text := range map[string]string{"resolv.conf": "nameserver 127.0.0.1\n", "nsswitch.conf": "hosts: dns\n"} {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	const script = `ip link set lo up && mount --bind "$0/resolv.conf" /etc/resolv.conf && mount --bind "$0/nsswitch.conf" /etc/nsswitch.conf && exec "$@"`
	return append([]string{"unshare", "--net", "--mount", "sh", "-c", script, folder}, command...)
}

func starved(state instrument.State, holder instrument.JobKind) func(instrument.Event) bool {
	return func(e instrument.Event) bool {
		return e.Type == instrument.PoolStarved && e.State == state && e.HeldBy == holder
	}
}

func TestNodePool(t *testing.T) {
	addon := rig.Compile(t, "testdata/addon.c", "-shared", "-fPIC", "-I"+rig.Tool(t, "node20/include/node"))
	if err := os.Rename(addon, addon+".node"); err != nil {
		t.Fatal(err)
	}
	eachNode(t, []string{"20", "22", "24", "26"}, func(t *testing.T, node string) {
		s, path := start(t, isolated(t, node, "testdata/subject.js")...).watch(), fifo(t)
		truths, events := map[instrument.JobKind]truth{}, map[instrument.JobKind]instrument.Event{}
		for _, step := range []struct {
			kind    instrument.JobKind
			command string
		}{{instrument.JobFS, "files"}, {instrument.JobWork, "hashes"}, {instrument.JobDNS, "lookups"}} {
			truths[step.kind] = s.do(step.command, path)
			events[step.kind] = s.agent.AwaitEvent("a pool held by "+step.command, starved(instrument.Ended, step.kind))
		}
		s.do("others", addon+".node")
		s.agent.AwaitLoop("the work to be named", func(l instrument.Summary) bool { return l.Pool.Work["scrypt"] > 0 })
		loop, report := s.finish()

		for kind, want := range truths {
			e, name := events[kind], string(kind)
			within(t, "the peak of "+name, float64(e.MaxQueued), want["peak"], 1/want["peak"])
			within(t, "the longest wait of "+name, e.MaxWaitMS, want["longest"], 0.1)
			within(t, "the time queued of "+name, loop.Pool.Jobs[kind].Queued.TotalMS, want["queued"], 0.1)
			equal(t, "whether lookups were capped for "+name, e.LookupsCapped, kind == instrument.JobDNS)
			equal(t, "threads", e.Threads, 4)
			equal(t, "whether it began before attaching", e.BeganBeforeAttach, false)
		}
		if !slices.ContainsFunc(report.Events, starved(instrument.Ongoing, instrument.JobFS)) {
			t.Error("the blocked pool was not reported while it was")
		}
		equal(t, "the blocked call", events[instrument.JobFS].Syscall+" "+events[instrument.JobFS].Target, "openat "+path)
		equal(t, "the work that held the pool", events[instrument.JobWork].Work, "pbkdf2")
		for name, count := range map[string]uint64{"pbkdf2": 12, "scrypt": 1, "addon.node": 1} {
			equal(t, "the count of "+name, loop.Pool.Work[name], count)
		}
		equal(t, "whether zlib is named", loop.Pool.Work["zlib"] > 0, true)
		equal(t, "the count of lookups", loop.Pool.Jobs[instrument.JobDNS].Running.Count, 6)
		within(t, "a lookup's running time", loop.Pool.Jobs[instrument.JobDNS].Running.P50MS, 205, 0.1)
		within(t, "the peak", float64(*loop.Pool.PeakQueued), 8, 1./8)
		equal(t, "the share timed", loop.Pool.Share, 1)
	})
}

func TestPoolStuckBeforeAttach(t *testing.T) {
	s, path := start(t, "node", "testdata/subject.js"), fifo(t)
	s.do("stuck", path)
	e := s.attach(nil).agent.AwaitEvent("a stuck pool", starved(instrument.Ongoing, instrument.JobFS))
	equal(t, "whether it began before attaching", e.BeganBeforeAttach, true)
	equal(t, "the queue", e.MaxQueued, 6)
	equal(t, "the workers described", len(e.Workers), 4)
	if !strings.Contains(e.Summary, "openat("+path+")") || !strings.Contains(e.Summary, "more threads") || len(e.Workers[0].Stack) == 0 {
		t.Errorf("it says too little: %s %+v", e.Summary, e.Workers)
	}
	loop, report := s.finish()
	equal(t, "the last state", report.Latest(instrument.PoolStarved)[0].State, instrument.Ongoing)
	equal(t, "busy threads, queue and requests", [3]int{loop.Pool.Busy, *loop.Pool.Queued, loop.Requests[instrument.AnyKind]}, [3]int{4, 6, 10})
}

// awaitDepth waits for the API to show so many busy threads and queued jobs.
func (s *subject) awaitDepth(busy, queued int) instrument.Summary {
	s.t.Helper()
	return s.agent.AwaitLoop("the pool's depth", func(l instrument.Summary) bool {
		return l.Pool != nil && l.Pool.Busy == busy && *l.Pool.Queued == queued
	})
}

func TestCancelledAndSynchronousJobsLeaveNoTrace(t *testing.T) {
	eachBuild(t, func(t *testing.T, program string) {
		s := start(t, program).watch()
		s.do("random")
		s.Send("fill")
		equal(t, "the peak", *s.awaitDepth(4, 8).Pool.PeakQueued, 10)
		equal(t, "the work", s.agent.AwaitEvent("a starved pool", starved(instrument.Ongoing, instrument.JobWork)).Work, "hold_thread")
		s.do("release")
		s.awaitDepth(0, 0)
		loop, report := s.finish()
		equal(t, "the state", report.Latest(instrument.PoolStarved)[0].State, instrument.Ended)
		equal(t, "the kinds of job", len(loop.Pool.Jobs), 2)
		equal(t, "random jobs", loop.Pool.Jobs[instrument.JobRandom].Running.Count, 1)
		equal(t, "user jobs", loop.Pool.Jobs[instrument.JobWork].Running.Count, 12)
		equal(t, "active handles", loop.Handles[instrument.AnyKind], 3)
	})
}

func TestHotPoolIsEstimated(t *testing.T) {
	s := start(t, "node", "testdata/subject.js").watch("--threshold", "300ms")
	jobs := s.do("flood", "0.05")["jobs"]
	loop, _ := s.finish()
	if loop.Pool.Share > 0.9 {
		t.Errorf("the share timed is %.2f", loop.Pool.Share)
	}
	within(t, "the count of jobs", float64(loop.Pool.Jobs[instrument.JobFS].Running.Count), jobs, 0.1)
}

func TestFloodedPoolIsDeepButNeitherCountedNorStarved(t *testing.T) {
	s := start(t, "node", "testdata/subject.js").watch("--threshold", "300ms")
	s.do("flood")
	var raw struct {
		Loops []struct{ Pool json.RawMessage }
	}
	s.agent.AwaitLoop("the count to be given up", func(l instrument.Summary) bool { return strings.Contains(l.Pool.Note, "not counted") })
	s.agent.Get("/api/v1/loops", &raw)
	if pool := string(raw.Loops[0].Pool); strings.Contains(pool, `"count":`) || strings.Contains(pool, "total_ms") || !strings.Contains(pool, "p99_ms") {
		t.Errorf("want quantiles, and no count: %s", pool)
	}
	loop, report := s.finish()
	// Of sixteen jobs in flight, up to four have a thread.
	within(t, "the peak", float64(*loop.Pool.PeakQueued), 14, 2./14)
	equal(t, "starvations", len(report.Latest(instrument.PoolStarved)), 0)
}

func TestHungMemoryHoldsUpNoOtherPool(t *testing.T) {
	program := newBuild(t)
	s, hung := start(t, program), start(t, program)
	s.attach(nil, "--pid", strconv.Itoa(hung.PID()))
	s.agent.AwaitLoop("the timing to begin", func(l instrument.Summary) bool { return l.PID == hung.PID() && timed(l) })
	hung.do("hang") // which is done once the agent is stuck in reading it
	s.Send("fill")
	s.agent.AwaitEvent("a starved pool", starved(instrument.Ongoing, instrument.JobWork))
	s.do("release")
	s.agent.AwaitEvent("the pool to recover", starved(instrument.Ended, instrument.JobWork))
	equal(t, "the agent's exit status", s.agent.Stop(), 0)
}
