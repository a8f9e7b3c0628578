package explain

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"net"
	"os"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/agent/internal/unwind/object"
	"github.com/loopscope/loopscope/instrument"
)

type breakdown = map[instrument.Cause]float64

var anyFile = must(object.Parse(must(os.Open("/proc/self/exe"))))

// sample makes a Node stack of symbols, innermost first. One with a colon is the user's JavaScript.
func sample(names ...string) unwind.Sample {
	s := unwind.Sample{Complete: true, Runtime: unwind.Node, Interpreted: true}
	for _, name := range names {
		frame := instrument.Frame{Function: name, Module: "/bin/node"}
		if function, line, ok := strings.Cut(name, ":"); ok {
			frame = instrument.Frame{Function: function, File: "/app.js", Line: len(line), User: true}
		} else {
			s.Native = append(s.Native, unwind.NativeFrame{Module: &unwind.Module{Path: frame.Module, File: anyFile}, Symbol: name})
		}
		s.Frames = append(s.Frames, frame)
	}
	return s
}

func blocked(number int, s unwind.Sample) unwind.Sample {
	s.Blocked, s.Syscall = true, &unwind.Syscall{Number: number, Args: [6]uint64{math.MaxUint64, 1}}
	return s
}

func TestLocate(t *testing.T) {
	const spawn = "_ZN4node17SyncProcessRunner3RunE"
	waiting := func(names ...string) unwind.Sample {
		return blocked(unix.SYS_EPOLL_PWAIT, sample(append([]string{"epoll_pwait"}, names...)...))
	}
	broken := sample("uv_run")
	broken.Complete = false
	for name, c := range map[string]struct {
		unwind.Sample
		want Place
	}{
		"idle":               {waiting("uv__io_poll", "uv_run", "main"), Place{Known: true, Loops: 1, Polling: true}},
		"in a callback":      {waiting("addon", "uv__run_timers", "uv_run.cold", "main"), Place{Known: true, Loops: 1}},
		"nested":             {sample("uv_run", spawn, "f:1", "uv_run", "main"), Place{Known: true, Loops: 2}},
		"nested at start-up": {sample("uv_run", spawn, "f:1", "main"), Place{Known: true}},
		"worker":             {sample("uv_run", "_ZN4node6worker6Worker3RunEv"), Place{Known: true, Loops: 1}},
		"housekeeping":       {sample("uv_run", "start_thread"), Place{Known: true, Loops: 1, Housekeeping: true}},
		"incomplete":         {broken, Place{}},
	} {
		if got := Locate(c.Sample); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func fill(scheduler breakdown, samples ...unwind.Sample) instrument.Event {
	q := Begin(nil, os.Getpid(), os.Getpid())
	for _, s := range samples {
		q.add(s, 1)
	}
	e := instrument.Event{Breakdown: scheduler, Cause: instrument.MainCause(scheduler)}
	q.Fill(&e)
	return e
}

func TestTheBusiestFunctionIsBlamedThoughItsStacksVary(t *testing.T) {
	steady := sample("small:1", "uv_run")
	e := fill(breakdown{"cpu": 100}, steady, steady,
		sample("a", "large:1", "uv_run"), sample("b", "large:22", "uv_run"), sample("c", "large:22", "uv_run"))
	if got := e.Culprit().String(); got != "large at app.js:2" || e.Samples[0].Count != 2 {
		t.Errorf("blames %s, with the profile %v", got, e.Samples)
	}
}

func TestOneOfManyHelpersIsNotBlamed(t *testing.T) {
	var called, alone []unwind.Sample
	for i := range 20 {
		helper := fmt.Sprint("job", i, ":1")
		called = append(called, sample(helper, "report:22", "uv_run", "main"))
		alone = append(alone, blocked(unix.SYS_NANOSLEEP, sample(helper, "uv_run", "main")))
	}
	if e := fill(breakdown{instrument.CauseCPU: 200}, called...); e.Culprit() == nil || e.Culprit().Function != "report" {
		t.Errorf("%s", e.Verdict())
	}
	if e := fill(breakdown{instrument.CauseSleep: 200}, alone...); !e.Overload {
		t.Errorf("%s", e.Verdict())
	}
}

func TestTheStackShowsTheMainCause(t *testing.T) {
	running := sample("compute:1", "uv_run")
	e := fill(breakdown{"cpu": 40, "io": 60}, running, running, blocked(unix.SYS_READ, sample("read", "load:1", "uv_run", "start:1")))
	if e.Culprit().Function != "load" || e.Syscall != "read" || e.Stack[3].User {
		t.Errorf("got %s in %v", e.Syscall, e.Stack)
	}
}

func TestSamplesDivideTheSchedulersTime(t *testing.T) {
	collecting := sample("f:1")
	collecting.Collecting = true
	scheduler := breakdown{"cpu": 80, "lock": 30, "io": 10, "throttled": 5}
	before := maps.Clone(scheduler)
	e := fill(scheduler, sample("f:1"), collecting, blocked(unix.SYS_FUTEX, collecting), blocked(unix.SYS_READ, sample("uv_spawn", "f:1")))
	want := breakdown{"cpu": 40, "gc": 70, "child": 10, "throttled": 5}
	if !maps.Equal(e.Breakdown, want) || e.Cause != instrument.CauseGC || !maps.Equal(scheduler, before) {
		t.Errorf("got %s from %v, want %v", e.Cause, e.Breakdown, want)
	}
}

func TestOnlyItsOwnHelpersMakePreemptionPartOfACollection(t *testing.T) {
	shares := map[instrument.Cause]breakdown{"cpu": {"gc": 1}}
	for processCPU, want := range map[float64]breakdown{40: {"gc": 40, "preempted": 60}, 50: {"gc": 50, "preempted": 50}, 200: {"gc": 100}} {
		if got := refine(breakdown{"cpu": 40, "preempted": 60}, shares, processCPU); !maps.Equal(got, want) {
			t.Errorf("with %v ms of CPU: got %v, want %v", processCPU, got, want)
		}
	}
}

func TestOverloadNeedsMostSamplesInCallbacksOfTheirOwn(t *testing.T) {
	for callbacks, want := range map[string]bool{"abcdefgh": true, "abc": false, "aaaaabbb": false, "aaaaaabcde": false} {
		var samples []unwind.Sample
		for _, callback := range callbacks {
			s := sample("handle:1", "uv_run")
			s.Callback = uint64(callback)
			samples = append(samples, s)
		}
		if got := fill(breakdown{"cpu": 100}, samples...).Overload; got != want {
			t.Errorf("%s: overload is %v", callbacks, got)
		}
	}
}

func TestProfileIsBoundedAndLosesNoCount(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	var samples []unwind.Sample
	for i := range 3000 {
		function := "hot:1"
		if i%3 == 0 {
			function = "warm:1"
		}
		samples = append(samples, sample(fmt.Sprint("leaf", r.IntN(1+i%3*1000)), function, "uv_run"))
	}
	e := fill(breakdown{"cpu": 100}, samples...)
	total := 0
	for _, s := range e.Samples {
		total += s.Count
	}
	if total != len(samples) || len(e.Samples) > maxStacks+1 || e.Culprit().Function != "hot" {
		t.Errorf("%d samples in %d stacks, blaming %v", total, len(e.Samples), e.Culprit())
	}
	if again := fill(breakdown{"cpu": 100}, samples...); !reflect.DeepEqual(e, again) {
		t.Error("the same samples gave another diagnosis")
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// onHeap keeps what a syscall's argument points to from moving.
var onHeap []any

func address[T any](value T) uint64 {
	onHeap = append(onHeap, &value)
	return uint64(uintptr(unsafe.Pointer(&value)))
}

func TestTarget(t *testing.T) {
	descriptor := func(c any) (fd uint64) {
		t.Cleanup(func() { _ = c.(interface{ Close() error }).Close() })
		must(0, must(c.(syscall.Conn).SyscallConn()).Control(func(raw uintptr) { fd = uint64(raw) }))
		return fd
	}
	dir := t.TempDir()
	file := descriptor(must(os.Create(dir + "/größe")))
	server := must(net.Listen("tcp", "127.0.0.1:0"))
	client := descriptor(must(net.Dial("tcp", server.Addr().String())))
	var set unix.FdSet
	set.Set(int(client))
	cwd := unix.AT_FDCWD

	for _, c := range []struct {
		syscall string
		args    [6]uint64
		want    string
	}{
		{"fsync", [6]uint64{file}, dir + "/größe"},
		{"openat", [6]uint64{descriptor(must(os.Open(dir))), address([8]byte{'a', 0xff})}, dir + "/a\uFFFD"},
		{"statx", [6]uint64{uint64(cwd), address([8]byte{'b'})}, must(os.Getwd()) + "/b"},
		{"openat", [6]uint64{uint64(cwd), 8}, ""},
		{"read", [6]uint64{client}, server.Addr().String()},
		{"accept4", [6]uint64{descriptor(server)}, "socket at " + server.Addr().String()},
		{"recvmsg", [6]uint64{descriptor(must(net.Dial("udp", server.Addr().String())))}, server.Addr().String()},
		{"ppoll", [6]uint64{address(unix.PollFd{Fd: int32(file)}), 1}, dir + "/größe"},
		{"ppoll", [6]uint64{address([2]unix.PollFd{}), 2}, ""},
		{"pselect6", [6]uint64{client + 1, 0, address(set)}, server.Addr().String()},
		{"futex", [6]uint64{file}, ""},
	} {
		if got := Target(os.Getpid(), os.Getpid(), c.syscall, c.args); got != c.want {
			t.Errorf("%s: got %q, want %q", c.syscall, got, c.want)
		}
	}
	if got := parseAddress("B80D0120000000000000000001000000:1538").String(); got != "[2001:db8::1]:5432" {
		t.Errorf("got %s", got)
	}
}
