package loop_test

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/loopscope/loopscope/loop"
)

var programCount = flag.Int("programs", 1000, "how many random programs to run on both this loop and libuv")

// The operations and limits are those of testdata/driver.c.
const (
	opNew = iota
	opStart
	opStop
	opAgain
	opSetRepeat
	opClose
	opRef
	opUnref
	opStopLoop
	opSleep
	opUpdate

	maxHandles = 24
)

// program is a list of scripts. Every callback runs the next one, and so does the caller before
// each run. A script is a count of steps, each of four words: an operation, a handle, two numbers.
type program struct {
	// modes holds the modes of eight runs, in two bits each.
	modes int
	words []int
}

func randomProgram(seed int) program {
	r := rand.New(rand.NewPCG(uint64(seed), 0))
	// Each program has its own mix, so that some have few idle hooks and many waits.
	ops := []int{opNew, opStart, opStart, opStart}
	for op := range opUpdate + 1 {
		for range r.IntN(3) {
			ops = append(ops, op)
		}
	}
	kinds := []int{0, r.IntN(5), r.IntN(5), r.IntN(5), r.IntN(5)}
	p := program{modes: r.IntN(1<<16) * r.IntN(2)}
	for script := range 1 + r.IntN(80) {
		steps := r.IntN(4)
		if script == 0 {
			steps = 16
		}
		p.words = append(p.words, steps)
		for step := range steps {
			op, target := ops[r.IntN(len(ops))], r.IntN(1000)
			if script == 0 && step < 6 {
				op = opNew
			}
			if op == opNew {
				target = kinds[r.IntN(len(kinds))]
			}
			p.words = append(p.words, op, target, r.IntN(4)*r.IntN(4), r.IntN(2)*r.IntN(6))
		}
	}
	return p
}

func TestSameOrderAsLibuv(t *testing.T) {
	var input bytes.Buffer
	for seed := range *programCount {
		p := randomProgram(seed)
		fmt.Fprintln(&input, p.modes, len(p.words), strings.Trim(fmt.Sprint(p.words), "[]"))
	}
	driver := exec.Command(buildDriver(t))
	driver.Stdin, driver.Env = &input, []string{"UV_USE_IO_URING=0"}
	traces := strings.Split(string(must(driver.Output())), "\n")
	if !strings.HasPrefix(traces[0], "1.52.") || len(traces) != *programCount+2 {
		t.Fatalf("libuv %s gave %d lines", traces[0], len(traces))
	}

	callbacks := 0
	for seed, want := range traces[1 : *programCount+1] {
		got := interpret(randomProgram(seed), loop.Config{Unmeasured: seed%2 == 0, Threshold: time.Hour})
		if got != want {
			same := 0
			for same < min(len(got), len(want)) && got[same] == want[same] {
				same++
			}
			t.Fatalf("program %d, after %s\nloop:  %.200s\nlibuv: %.200s", seed, got[max(same-400, 0):same], got[same:], want[same:])
		}
		callbacks += strings.Count(got, " at ")
	}
	t.Logf("%d programs, %d callbacks", *programCount, callbacks)
	if callbacks < 20**programCount {
		t.Errorf("the programs made only %d callbacks", callbacks)
	}
}

func buildDriver(t *testing.T) string {
	libuv := filepath.Join(must(os.UserCacheDir()), "loopscope", "tools", "libuv")
	driver := filepath.Join(t.TempDir(), "driver")
	out, err := exec.Command("gcc", "-O1", "-Wall", "-Werror", "-rdynamic", "-o", driver, "testdata/driver.c",
		"-I"+libuv+"/include", "-L"+libuv+"/lib", "-Wl,-rpath,"+libuv+"/lib", "-luv").CombinedOutput()
	if err != nil {
		t.Fatalf("build the libuv driver (has scripts/setup been run?): %v\n%s", err, out)
	}
	return driver
}

// machine runs a program on this package's loop.
type machine struct {
	loop    *loop.Loop
	words   []int
	handles []loop.Handle
	now     time.Duration
	trace   strings.Builder
}

func interpret(p program, config loop.Config) string {
	l := must(loop.New(config))
	m := &machine{loop: l, words: p.words}
	rescue := must(l.NewAsync(func() {}))
	rescue.Unref()
	l.Simulate(func() time.Duration { return m.now }, func(timeout int) {
		fmt.Fprintf(&m.trace, "wait %d;", timeout)
		if timeout > 0 {
			m.now += time.Duration(timeout) * ms
			return
		}
		l.Stop()
		rescue.Send()
	})

	modes := []func(context.Context) error{l.Run, l.RunOnce, l.RunNoWait, l.Run}
	for run, last := 0, false; !last || l.Alive(); run++ {
		last = len(m.words) == 0
		m.script()
		check(modes[p.modes>>(run%8*2)&3](context.Background()))
		fmt.Fprintf(&m.trace, "returned %d;", map[bool]int{true: 1}[l.Alive()])
	}
	check(l.Close())
	return m.trace.String()
}

func (m *machine) script() {
	if len(m.words) == 0 {
		for i := range m.handles {
			m.step(opClose, i, 0, 0)
		}
		return
	}
	steps := m.words[0]
	for m.words = m.words[1:]; steps > 0; steps, m.words = steps-1, m.words[4:] {
		m.step(m.words[0], m.words[1], time.Duration(m.words[2])*ms, time.Duration(m.words[3])*ms)
	}
}

func (m *machine) create(kind int) {
	l, id := m.loop, len(m.handles)
	callback := func(what string) func() {
		return func() {
			fmt.Fprintf(&m.trace, "%s %d at %d;", what, id, l.Clock()/ms)
			m.script()
		}
	}
	var h loop.Handle
	switch kind {
	case 0:
		h = l.NewTimer(callback("call"))
	case 4:
		h = must(l.NewAsync(callback("call")))
	default:
		h = []func(func()) *loop.Hook{l.NewIdle, l.NewPrepare, l.NewCheck}[kind-1](callback("call"))
	}
	h.OnClose(callback("closed"))
	m.handles = append(m.handles, h)
}

func (m *machine) step(op, target int, a, b time.Duration) {
	switch {
	case op == opNew && len(m.handles) < maxHandles:
		m.create(target)
	case op == opStopLoop:
		m.loop.Stop()
	case op == opSleep:
		m.now += a
	case op == opUpdate:
		m.loop.UpdateNow()
	}
	h := m.handles[target%len(m.handles)]
	if h.Closed() {
		return
	}
	timer, _ := h.(*loop.Timer)
	switch op {
	case opStart:
		switch h := h.(type) {
		case *loop.Timer:
			check(h.Start(a, b))
		case *loop.Hook:
			check(h.Start())
		case *loop.Async:
			h.Send()
		}
	case opStop:
		if h, ok := h.(interface{ Stop() }); ok {
			h.Stop()
		}
	case opAgain:
		if timer != nil {
			check(timer.Again())
		}
	case opSetRepeat:
		if timer != nil {
			timer.SetRepeat(b)
		}
	case opClose:
		h.Close()
	case opRef:
		h.Ref()
	case opUnref:
		h.Unref()
	}
	if h.Active() && timer != nil {
		fmt.Fprintf(&m.trace, "active %d;", timer.DueIn()/ms)
	} else if h.Active() {
		m.trace.WriteString("active 0;")
	}
}
