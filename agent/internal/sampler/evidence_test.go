package sampler

import (
	"maps"
	"testing"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/blame"
)

func TestSamplesDivideTheSchedulersTime(t *testing.T) {
	var v evidence
	for _, c := range [][2]instrument.Cause{{"cpu", "cpu"}, {"cpu", "gc"}, {"lock", "gc"}, {"io", "child"}} {
		v.add(Observation{Seen: c[0], Sample: blame.Sample{Activity: blame.Activity{Cause: c[1]}}})
	}
	scheduler := breakdown{"cpu": 80, "lock": 30, "io": 10, "throttled": 5}
	before := maps.Clone(scheduler)
	e := instrument.Event{Breakdown: scheduler, Cause: instrument.CauseCPU}
	v.explain(&e)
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
