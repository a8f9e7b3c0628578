package instrument

import (
	"testing"
	"time"
)

// pace is what a loop does in each 50 ms.
type pace struct {
	turns, moved uint64
	busy, offCPU time.Duration
}

const tick = 50 * time.Millisecond

type simulation struct {
	Judge
	reading Reading
}

func (s *simulation) run(p pace, length time.Duration) (last Liveness) {
	r := &s.reading
	if r.Time.IsZero() {
		r.Time = time.Unix(1000, 0)
		s.Observe(*r)
	}
	for range length / tick {
		r.Time, r.Iterations, r.Moved = r.Time.Add(tick), r.Iterations+p.turns, r.Moved+p.moved
		r.Busy, r.Wait, r.OffCPU = r.Busy+p.busy, r.Wait+tick-p.busy, r.OffCPU+p.offCPU
		if r.Open += p.busy; p.turns > 0 {
			r.Open = 0
		}
		last = s.Observe(*r)
	}
	return last
}

var spinning = pace{turns: 50_000, busy: tick}

func TestLiveness(t *testing.T) {
	for name, c := range map[string]struct {
		pace   pace
		length time.Duration
		want   Liveness
	}{
		"asleep for an hour":         {pace{}, time.Hour, LiveIdle},
		"turning":                    {pace{turns: 5, busy: time.Millisecond}, 5 * time.Second, LiveRunning},
		"at the threshold":           {pace{busy: tick}, 2 * tick, LiveRunning},
		"past the threshold":         {pace{busy: tick}, 3 * tick, LiveStalled},
		"briefly flat out":           {pace{turns: 25, busy: tick}, 2 * time.Second, LiveRunning},
		"flat out":                   {pace{turns: 25, busy: tick}, 4 * time.Second, LiveSaturated},
		"spinning for a second":      {spinning, time.Second, LiveRunning},
		"spinning for longer":        {spinning, time.Second + tick, LiveSpinning},
		"spinning without much CPU":  {pace{turns: 2000, busy: tick, offCPU: 48 * time.Millisecond}, 2 * time.Second, LiveSpinning},
		"slow, and denied a CPU":     {pace{turns: 1, busy: tick, offCPU: tick}, 2 * time.Second, LiveRunning},
		"fast, but moving data":      {pace{turns: 10_000, moved: 640_000, busy: tick}, 2 * time.Second, LiveRunning},
		"fast, but sleeping between": {pace{turns: 5000, busy: tick / 2}, 2 * time.Second, LiveRunning},
	} {
		if got := new(simulation).run(c.pace, c.length); got != c.want {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
	}
}

func TestEmptyTurnFollowsTheMachine(t *testing.T) {
	defer func(measured func() time.Duration) { emptyTurn = measured }(emptyTurn)
	for turn, want := range map[time.Duration]Liveness{10 * time.Microsecond: LiveRunning, 25 * time.Microsecond: LiveSpinning} {
		emptyTurn = func() time.Duration { return turn }
		if got := new(simulation).run(pace{turns: 2500, busy: tick}, 2*time.Second); got != want {
			t.Errorf("turns of 20 µs where an empty one takes %v: %s", turn, got)
		}
	}
}

func TestSpinHasItsTrueStartAndOutlastsALapse(t *testing.T) {
	var s simulation
	s.run(pace{}, time.Second)
	start := s.reading.Time
	s.run(spinning, time.Second)
	s.run(pace{turns: 1, busy: tick}, tick)
	if got := s.run(spinning, time.Second); got != LiveSpinning {
		t.Fatalf("%s after a lapse", got)
	}
	if e := s.Spin(); !e.Start.Equal(start) || e.DurationMS != 2050 {
		t.Errorf("began %s late and lasted %g ms, want 2050", e.Start.Sub(start), e.DurationMS)
	}
	if got := s.run(pace{}, 2*time.Second); got != LiveIdle {
		t.Errorf("%s after the spin", got)
	}
}
