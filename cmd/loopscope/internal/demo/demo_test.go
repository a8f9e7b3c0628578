package demo_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/loopscope/loopscope/api"
	"github.com/loopscope/loopscope/cmd/loopscope/internal/demo"
	"github.com/loopscope/loopscope/instrument"
)

func start(t *testing.T) *demo.Demo {
	t.Helper()
	d, err := demo.Start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := d.Close(); err != nil {
			t.Error(err)
		}
	})
	return d
}

func set(t *testing.T, d *demo.Demo, name string, on bool) {
	t.Helper()
	if err := d.Set(name, on); err != nil {
		t.Fatal(err)
	}
}

func TestEachFaultIsDiagnosed(t *testing.T) {
	stall := func(cause instrument.Cause, function string) func(*instrument.Event) bool {
		return func(e *instrument.Event) bool {
			return e.Type == instrument.Stall && e.Cause == cause && e.Phase == instrument.Timers &&
				slices.ContainsFunc(e.Stack, func(f instrument.Frame) bool { return f.User && f.Function == function })
		}
	}
	for name, right := range map[string]func(*instrument.Event) bool{
		"cpu": func(e *instrument.Event) bool { // a crowded machine gives the loop less than half a CPU
			return stall(instrument.CauseCPU, "demo.rebuildIndex")(e) || stall(instrument.CausePreempted, "demo.rebuildIndex")(e)
		},
		"io": func(e *instrument.Event) bool {
			return stall(instrument.CauseIO, "demo.loadSettings")(e) && e.Syscall == "read" && strings.HasPrefix(e.Target, "pipe:")
		},
		"lock":     stall(instrument.CauseLock, "demo.updateCache"),
		"sleep":    stall(instrument.CauseSleep, "demo.backOff"),
		"child":    stall(instrument.CauseChild, "demo.runBackup"),
		"overload": func(e *instrument.Event) bool { return e.ManyCallbacks && e.Phase == instrument.Poll },
		"spin":     func(e *instrument.Event) bool { return e.Type == instrument.Spin },
		"pool": func(e *instrument.Event) bool {
			return e.Type == instrument.PoolStarved && e.Work == "demo.resizeImage" && e.Threads == 4 && e.MaxQueued >= 12
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := start(t)
			notices := d.Source().Subscribe(256)
			set(t, d, name, true)
			for timeout := time.After(30 * time.Second); ; {
				select {
				case n := <-notices.C:
					t.Log(n.Event.Summary, n.Event.Breakdown)
					if n.Event.State == instrument.Ongoing && right(n.Event) {
						return
					}
				case <-timeout:
					t.Fatal("no report named the fault while it went on")
				}
			}
		})
	}
}

func TestSaturationComesAndGoes(t *testing.T) {
	d := start(t)
	await := func(want instrument.Liveness) {
		for deadline := time.Now().Add(30 * time.Second); d.Source().Loops()[0].Liveness != want; time.Sleep(20 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("the loop never became %s", want)
			}
		}
	}
	set(t, d, "saturation", true)
	await(instrument.LiveSaturated)
	on := slices.DeleteFunc(d.List(), func(f api.Fault) bool { return !f.On })
	if len(on) != 1 || on[0].Name != "saturation" {
		t.Errorf("switches that are on: %v", on)
	}
	set(t, d, "saturation", false)
	await(instrument.LiveRunning)
}

func TestUnknownFault(t *testing.T) {
	if err := start(t).Set("gremlins", true); !errors.Is(err, demo.ErrNoFault) {
		t.Errorf("got %v", err)
	}
}
