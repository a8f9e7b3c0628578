package loop_test

import (
	"context"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/loop"
)

const dozeFor = 30 * ms

func doze() { time.Sleep(dozeFor) }

type key struct{}

var tagged = context.WithValue(background, key{}, "request 7")

// event returns the next report of a type and state.
func (r *rig) event(s *instrument.Subscription, kind instrument.EventType, state instrument.State) *instrument.Event {
	r.Helper()
	return r.eventWhere(s, func(e *instrument.Event) bool { return e.Type == kind && e.State == state })
}

func (r *rig) eventWhere(s *instrument.Subscription, wanted func(*instrument.Event) bool) *instrument.Event {
	r.Helper()
	for timeout := time.After(patience); ; {
		select {
		case n := <-s.C:
			if n.Event != nil && wanted(n.Event) {
				return n.Event
			}
		case <-timeout:
			r.Fatal("the event did not come")
		}
	}
}

// hold returns a callback that blocks until release is called.
func (r *rig) hold() (callback, release func()) {
	gate := make(chan struct{})
	release = sync.OnceFunc(func() { close(gate) })
	r.Cleanup(release)
	return func() { <-gate }, release
}

func TestKnownDelaysAreReadBack(t *testing.T) {
	r := newRig(t, loop.Config{Threshold: time.Hour})
	now := r.simulate()
	spend := func(d time.Duration) func() { return func() { *now += d } }
	conn, _ := r.connection()
	must(r.l.After(0, spend(1*ms)))
	must(r.l.After(0, spend(1*ms)))
	check(conn.Write(nil, func(error) { *now += 3 * ms }))
	check(r.l.NewIdle(spend(4 * ms)).Start())
	check(r.l.NewPrepare(spend(5 * ms)).Start())
	check(r.l.Post(spend(6 * ms)))
	check(r.l.NewCheck(spend(7 * ms)).Start())
	conn.OnClose(spend(8 * ms))
	conn.Close()
	check(r.l.RunOnce(background))

	s := r.l.Snapshot()
	for phase := instrument.Timers; phase <= instrument.Closing; phase++ {
		r.note(phase, " ", s.Phases[phase].Callbacks, " ", s.Phases[phase].Durations.Sum)
	}
	r.saw("timers 2 2ms, pending 1 3ms, idle 1 4ms, prepare 1 5ms, poll 1 6ms, check 1 7ms, closing 1 8ms")
	r.equal("busy", s.Busy, 35*ms)
	r.equal("longest stretch", s.Stretches.Max, 23*ms)
	r.equal("timer lateness", s.TimerLateness.Sum, 33*ms+34*ms)
	r.equal("handles", s.Handles, map[string]int{"idle": 1, "prepare": 1, "check": 1})
}

func TestWaitsAreReadBack(t *testing.T) {
	r := newRig(t, loop.Config{Threshold: time.Hour})
	var now time.Duration
	r.l.Simulate(func() time.Duration { return now }, func(timeout int) { now += time.Duration(timeout)*ms + ms/2 })
	must(r.l.After(30*ms, func() { now += 9500 * time.Microsecond }))
	r.run()
	now += time.Hour // between runs, and so not measured

	s := r.l.Snapshot()
	r.note(s.Iterations, s.Busy, s.Wait, s.Utilization())
	r.note(s.Poll.Finite, s.Poll.ByTimeout, s.Poll.Asked.Sum, s.Poll.Lateness.Sum)
	r.saw("1 9.5ms 30.5ms 0.2375, 1 1 30ms 500µs")
}

func TestStallIsExplainedWhileItLasts(t *testing.T) {
	// Both loops block in the same function, and each must get its own stack.
	for _, name := range []string{"shallow", "deep"} {
		r := newRig(t, loop.Config{Name: name, Threshold: 40 * ms})
		notices, everyone := r.l.Subscribe(64), loop.All().Subscribe(64)
		defer everyone.Close()
		r.start()
		block, release := r.hold()
		var descend func(depth int)
		descend = func(depth int) {
			if depth > 0 {
				descend(depth - 1)
			}
			block()
		}
		for range 3 {
			turned := make(chan struct{})
			check(r.l.Post(func() { close(turned) }))
			<-turned
		}
		check(r.l.Post(func() {
			must(r.l.After(0, func() { descend(len(name)) })).SetContext(tagged)
		}))

		e := r.eventWhere(notices, func(e *instrument.Event) bool { return e.Cause == instrument.CauseLock && e.Stack != nil })
		r.note(e.State, " ", e.Thread, " ", e.Phase, " ", e.Handle, " ", e.Context.Value(key{}), " ", len(e.Flight) >= 3)
		r.saw("ongoing " + name + " timers timer request 7 true")
		own := slices.DeleteFunc(slices.Clone(e.Stack), func(f instrument.Frame) bool { return !strings.HasSuffix(f.File, "/instrument_test.go") })
		r.equal("frames of this file", len(own), len(name)+3)
		if culprit := e.Culprit(); *culprit != own[0] || !strings.HasPrefix(e.Callback, "loop_test.TestStallIsExplained") {
			t.Errorf("culprit %v, callback %s", culprit, e.Callback)
		}
		s := r.l.Snapshot()
		r.note(s.Liveness, " ", s.Phase, " ", s.Open > 40*ms, " ", s.LastStall.ID == e.ID)
		r.saw("stalled timers true true")

		if name == "deep" {
			release()
			end := r.eventWhere(everyone, func(end *instrument.Event) bool { return end.ID == e.ID && end.State == instrument.Ended })
			r.note(end.Start.Equal(e.Start), end.DurationMS >= e.DurationMS, r.l.Snapshot().Stalls[instrument.CauseLock])
			r.saw("true true 1")
		}
	}
}

func TestEveryStallIsCounted(t *testing.T) {
	r := newRig(t, loop.Config{Threshold: dozeFor - ms})
	for range 5 { // each is over before the watchdog can call it a stall
		must(r.l.After(0, doze))
		r.run()
	}
	notices := r.l.Subscribe(64)
	check(r.l.Close())
	var last instrument.Notice
	for last = range notices.C {
	}
	var stalls uint64
	for _, n := range last.Ended.Stalls {
		stalls += n
	}
	r.equal("at least five stalls", stalls >= 5, true)
	r.equal("liveness", last.Ended.Liveness, instrument.LiveExited)
	r.equal("listed", slices.Contains(loop.All().Loops(), last.Ended), true)
}

func TestIdleLoopAndItsWatchdogSleep(t *testing.T) {
	r := newRig(t, loop.Config{})
	r.start()
	r.await("the loop to be idle", func() bool { s := r.l.Snapshot(); return s.Iterations > 0 && s.Liveness == instrument.LiveIdle })
	s := r.l.Snapshot()
	r.note(s.Iterations, s.Open, s.Wait > time.Second/2, s.Poll.Infinite > 0)
	r.saw("1 0s true true")
	r.await("the watchdog to doze", r.l.Dozing)

	notices := r.l.Subscribe(64)
	block, _ := r.hold()
	check(r.l.Post(block))
	r.equal("a stall after the sleep", r.event(notices, instrument.Stall, instrument.Ongoing).Phase, instrument.Poll)
}

func TestSpinOnAReadyDescriptor(t *testing.T) {
	r := newRig(t, loop.Config{Threshold: time.Minute})
	_, writable := r.pipe()
	w := must(r.l.Watch(int(writable.Fd()), loop.Writable, func(loop.Events) {}))
	notices := r.l.Subscribe(64)
	r.start()
	began := r.event(notices, instrument.Spin, instrument.Ongoing)
	check(r.l.Post(w.Close))
	ended := r.event(notices, instrument.Spin, instrument.Ended)
	r.note(began.Handle, " ", ended.ID == began.ID, ended.DurationMS > 1000)
	r.saw("poll true true")
}

func TestStarvedPool(t *testing.T) {
	r := newRig(t, loop.Config{})
	notices := r.l.Subscribe(64)
	release := r.occupy(4)
	before := r.l.Snapshot().Pool
	for range 3 {
		must(r.l.Random(background, nil, check))
	}
	e := r.eventWhere(notices, func(e *instrument.Event) bool { return e.State == instrument.Ongoing && e.MaxQueued >= 3 })
	s := r.l.Snapshot()
	r.note(e.Type, " ", e.HeldBy, " ", e.Threads, len(e.Workers), s.Pool.Busy, s.Pool.Queued, s.Pool.PeakQueued >= 3, s.Requests)
	r.saw("pool_starved work 4 4 4 3 true map[random:3 work:4]")

	release()
	r.await("the jobs to finish", func() bool { pool := r.l.Snapshot().Pool; return pool.Busy+pool.Queued == 0 })
	doze()
	r.run()
	end := r.eventWhere(notices, func(end *instrument.Event) bool { return end.ID == e.ID && end.State == instrument.Ended })
	jobs := *r.l.Snapshot().Pool.Jobs[instrument.JobRandom]
	if earlier := before.Jobs[instrument.JobRandom]; earlier != nil {
		jobs.Queued.Subtract(&earlier.Queued)
		jobs.Delivery.Subtract(earlier.Delivery)
	}
	r.note(end.MaxWaitMS >= e.MaxWaitMS, jobs.Queued.Count(), jobs.Queued.Max > 90*ms, jobs.Delivery.Sum >= 3*dozeFor)
	r.saw("true 3 true true")
}

func TestCallbacksCarryContexts(t *testing.T) {
	r := newRig(t, loop.Config{})
	note := func() { r.note(r.l.Context().Value(key{})) }
	must(r.l.After(0, note)).SetContext(tagged)
	must(r.l.After(0, note))
	check(r.l.PostContext(tagged, func() {
		note()
		must(r.l.Work(r.l.Context(), nop, func(error) { note() }))
	}))
	check(r.l.Run(pprof.WithLabels(context.WithValue(background, key{}, "run"), pprof.Labels("a", "b"))))
	r.saw("request 7, run, request 7, request 7")
}

func TestTraces(t *testing.T) {
	tracer := instrument.NewTracer(instrument.TraceOptions{SlowIteration: dozeFor, SlowCallback: dozeFor})
	stop := loop.All().Trace(tracer)
	r := newRig(t, loop.Config{})
	must(r.l.Work(tagged, nop, func(error) { must(r.l.After(0, doze)) }))
	r.run()
	stop()
	must(r.l.After(0, doze))
	r.run()

	for len(tracer.C) > 0 {
		trace := <-tracer.C
		if job := trace.Job; job != nil {
			r.note(job.Name, " ", job.Context.Value(key{}), " ", slices.IsSortedFunc([]time.Time{job.Queued, job.Started, job.Finished, job.Delivered}, time.Time.Compare))
			continue
		}
		for _, phase := range trace.Iteration.Phases {
			for _, call := range phase.Callbacks {
				r.note(phase.Phase, " ", call.Handle, " ", call.Context != nil, call.Callback.Function == "loop_test.doze" && call.End.Sub(call.Start) >= dozeFor,
					slices.IsSortedFunc([]time.Time{trace.Iteration.Start, phase.Start, call.Start, call.End, phase.End, trace.Iteration.End}, time.Time.Compare))
			}
		}
	}
	r.saw("loop_test.nop request 7 true, poll work true false true, timers timer false true true")
}

func TestFullTracerDropsAndCounts(t *testing.T) {
	r := newRig(t, loop.Config{})
	tracer := instrument.NewTracer(instrument.TraceOptions{SampleEvery: 1, Buffer: 1})
	defer r.l.Trace(tracer)()
	for range 200 {
		must(r.l.After(0, func() {})).SetContext(tagged)
	}
	must(r.l.NewAsync(func() {})).Send()
	check(r.l.NewCheck(r.l.Stop).Start())
	r.run()
	first := (<-tracer.C).Iteration
	r.note(first.Phases[0].Count, len(first.Phases[0].Callbacks)+first.Omitted, first.Omitted > 0, tracer.Dropped())
	r.saw("200 200 true 1")
}

func TestTotalsNeverShrinkUnderAReader(t *testing.T) {
	r := newRig(t, loop.Config{})
	must(r.l.Every(ms, func() { must(r.l.Work(background, nop, nil)) }))
	r.start()
	last := r.l.Snapshot()
	for last.Iterations < 100 {
		s := r.l.Snapshot()
		if s.Busy < last.Busy || s.Wait < last.Wait || s.Iterations < last.Iterations || s.Busy+s.Wait > time.Since(s.Since)+10*ms {
			t.Fatalf("busy %v then %v, wait %v then %v", last.Busy, s.Busy, last.Wait, s.Wait)
		}
		last = s
	}
}

func TestUnmeasuredLoop(t *testing.T) {
	r := newRig(t, loop.Config{Unmeasured: true})
	must(r.l.Work(tagged, nop, r.result("done")))
	r.run()
	_, open := <-r.l.Subscribe(1).C
	r.note(r.l.Snapshot() == nil, len(r.l.Loops()), open)
	r.saw("done, true 0 false")
}
