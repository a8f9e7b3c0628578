package loop_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/loopscope/loopscope/loop"
)

func TestPhaseOrder(t *testing.T) {
	each(t, func(r *rig) {
		conn, _ := r.connection()
		must(r.l.After(0, r.noting("timers")))
		closing := r.l.NewTimer(func() {})
		closing.OnClose(r.noting("closing"))
		closing.Close()
		check(r.l.NewCheck(r.noting("check")).Start())
		check(r.l.Post(func() {
			r.note("poll")
			check(conn.Write([]byte("b"), r.result("pending again")))
		}))
		check(r.l.NewPrepare(r.noting("prepare")).Start())
		check(r.l.NewIdle(r.noting("idle")).Start())
		check(conn.Write([]byte("a"), r.result("pending")))
		r.saw("")
		check(r.l.RunOnce(background))
		r.saw("pending, idle, prepare, poll, pending again, check, closing, timers")
	})
}

func TestPendingPassesAreCapped(t *testing.T) {
	each(t, func(r *rig) {
		conn, _ := r.connection()
		calls := 0
		var again func(error)
		again = func(error) {
			calls++
			_ = conn.Write(nil, again) // refused once the loop closes
		}
		check(conn.Write(nil, again))
		check(r.l.RunNoWait(background))
		r.equal("callbacks in one iteration", calls, 1+8)
	})
}

func TestAlive(t *testing.T) {
	each(t, func(r *rig) {
		r.equal("a new loop", r.l.Alive(), false)
		timer := must(r.l.After(time.Hour, r.noting("timer")))
		r.equal("with a timer", r.l.Alive(), true)
		timer.Unref()
		timer.Unref()
		r.equal("unreferenced", r.l.Alive(), false)
		r.run()
		timer.Ref()
		r.equal("one Ref after two Unrefs", r.l.Alive(), true)
		timer.Unref()
		timer.Close()
		r.equal("while it closes", r.l.Alive(), true)
		r.run()

		conn, _ := r.connection()
		conn.Unref()
		check(conn.Write(make([]byte, 32<<20), nil))
		check(r.l.RunNoWait(background))
		r.equal("a request on an unreferenced handle", r.l.Alive(), true)
		r.saw("")
	})
}

func TestStop(t *testing.T) {
	each(t, func(r *rig) {
		must(r.l.After(0, r.noting("timer")))
		check(r.l.NewPrepare(r.l.Stop).Start())
		check(r.l.NewCheck(r.noting("check")).Start())
		r.l.Stop()
		r.run()
		r.saw("")
		r.run()
		r.saw("timer, check")
	})
}

func TestRunEndsWithItsContext(t *testing.T) {
	each(t, func(r *rig) {
		must(r.l.NewAsync(func() {}))
		ctx, cancel := context.WithTimeout(background, 5*ms)
		defer cancel()
		r.is(r.l.Run(ctx), context.DeadlineExceeded)
		r.is(r.l.Run(ctx), context.DeadlineExceeded)
	})
}

func TestPollTimeoutRules(t *testing.T) {
	nothing := func() {}
	timer := func(l *loop.Loop) { must(l.After(7*ms, nothing)) }
	once := func(l *loop.Loop, fn func()) {
		var hook *loop.Hook
		hook = l.NewIdle(func() { hook.Stop(); fn() })
		check(hook.Start())
	}
	prepare := func(l *loop.Loop, fn func()) { check(l.NewPrepare(fn).Start()) }
	for reason, arrange := range map[string]func(r *rig){
		"no_wait":        func(r *rig) { timer(r.l) },
		"stopping":       func(r *rig) { prepare(r.l, r.l.Stop) },
		"nothing_active": func(r *rig) { once(r.l, nothing) },
		"idle":           func(r *rig) { check(r.l.NewIdle(nothing).Start()) },
		"pending": func(r *rig) {
			conn, _ := r.connection()
			prepare(r.l, func() { check(conn.Write(nil, func(error) {})) })
		},
		"closing":   func(r *rig) { timer(r.l); r.l.NewTimer(nothing).Close() },
		"once":      func(r *rig) { timer(r.l); once(r.l, nothing) },
		"timer_due": func(r *rig) { must(r.l.After(0, nothing)) },
		"timer":     func(r *rig) { must(r.l.NewAsync(nothing)); must(r.l.After(7*ms-1, nothing)).Unref() },
		"no_timer":  func(r *rig) { must(r.l.NewAsync(nothing)).Send() },
	} {
		t.Run(reason, func(t *testing.T) {
			r := newRig(t, loop.Config{})
			r.simulate()
			arrange(r)
			check(map[bool]func(context.Context) error{true: r.l.RunNoWait, false: r.l.RunOnce}[reason == "no_wait"](background))
			r.equal("reasons", r.l.Snapshot().Poll.Reasons, map[string]int{reason: 1})
			r.saw(map[string]string{"timer": "wait 7"}[reason])
		})
	}
}

func TestTimersRunByDeadlineThenByStart(t *testing.T) {
	r := newRig(t, loop.Config{})
	r.simulate()
	random := rand.New(rand.NewPCG(1, 2))
	type start struct {
		id    int
		delay time.Duration
	}
	var starts []start
	var got []int
	timers := make([]*loop.Timer, 500)
	for id := range timers {
		timers[id] = r.l.NewTimer(func() { got = append(got, id) })
	}
	for range 3000 {
		id, delay := random.IntN(len(timers)), time.Duration(random.IntN(40))*ms
		starts = slices.DeleteFunc(starts, func(s start) bool { return s.id == id })
		if random.IntN(4) == 0 {
			timers[id].Stop()
		} else {
			check(timers[id].Start(delay, 0))
			starts = append(starts, start{id, delay})
		}
	}
	r.run()
	slices.SortStableFunc(starts, func(a, b start) int { return int(a.delay - b.delay) })
	if !slices.EqualFunc(got, starts, func(id int, s start) bool { return id == s.id }) {
		t.Errorf("got %v\nwant %v", got, starts)
	}
}

func TestRepeatDoesNotCatchUp(t *testing.T) {
	r := newRig(t, loop.Config{})
	now := r.simulate()
	var timer *loop.Timer
	timer = must(r.l.Every(10*ms, func() {
		r.note(*now, " next in ", timer.DueIn())
		if *now == 10*ms {
			*now += 45 * ms
			r.l.UpdateNow()
		} else if *now > 60*ms {
			timer.Stop()
		}
	}))
	r.run()
	r.saw("wait 10, 10ms next in 10ms, 55ms next in 10ms, wait 10, 65ms next in 10ms")
}

func TestExtremeDelays(t *testing.T) {
	r := newRig(t, loop.Config{})
	*r.simulate() = time.Hour
	r.l.UpdateNow()
	must(r.l.After(math.MaxInt64, r.noting("never")))
	must(r.l.After(math.MinInt64, r.noting("at once")))
	check(r.l.RunOnce(background))
	check(r.l.RunOnce(background))
	r.saw(fmt.Sprint("at once, wait ", math.MaxInt32))
}

func TestTimerIsNeverEarly(t *testing.T) {
	each(t, func(r *rig) {
		for _, delay := range []time.Duration{300 * time.Microsecond, ms, 2500 * time.Microsecond} {
			start := r.l.Now()
			must(r.l.After(delay, func() { r.note(time.Since(start) >= delay) }))
		}
		r.run()
		r.saw("true, true, true")
	})
}

func TestCloseOrder(t *testing.T) {
	each(t, func(r *rig) {
		late := r.l.NewIdle(func() {})
		late.OnClose(r.noting("late"))
		for _, name := range []string{"a", "b"} {
			h := r.l.NewTimer(func() {})
			h.OnClose(func() { r.note(name); late.Close() })
			h.Close()
			h.Close()
		}
		check(r.l.RunNoWait(background))
		r.saw("b, a")
		r.run()
		r.saw("late")
	})
}

func TestAsyncSendsCoalesce(t *testing.T) {
	each(t, func(r *rig) {
		a := must(r.l.NewAsync(r.noting("async")))
		a.Send()
		a.Send()
		check(r.l.RunOnce(background))
		check(r.l.RunNoWait(background))
		r.saw("async")
		check(r.l.Close())
		a.Send()
	})
}

func TestNoWakeUpIsLost(t *testing.T) {
	each(t, func(r *rig) {
		answered := make(chan struct{})
		answer := func() { answered <- struct{}{} }
		a := must(r.l.NewAsync(answer))
		r.start()
		for i := range 1000 {
			if i%2 == 0 {
				a.Send()
			} else {
				check(r.l.Post(answer))
			}
			select {
			case <-answered:
			case <-time.After(patience):
				r.Fatalf("wake-up %d was lost", i)
			}
		}
	})
}

func TestAcceptedPostsRunOnceAndInOrder(t *testing.T) {
	each(t, func(r *rig) {
		stop := r.start()
		var senders, begun sync.WaitGroup
		var accepted, ran [4]int
		begun.Add(len(ran))
		for sender := range ran {
			senders.Go(func() {
				for i := 0; i < 50_000; i++ {
					err := r.l.Post(func() {
						if ran[sender] == i {
							ran[sender]++
						}
						if i == 1000 {
							begun.Done()
						}
					})
					if err != nil {
						r.is(err, loop.ErrClosed)
						return
					}
					accepted[sender]++
				}
			})
		}
		begun.Wait()
		stop()
		check(r.l.Close())
		senders.Wait()
		r.equal("posts run", ran, accepted)
	})
}

func TestHandlesSayWhyTheLoopDoesNotExit(t *testing.T) {
	r := newRig(t, loop.Config{})
	listener := must(r.l.ListenTCP(loopback, loop.ListenOptions{}, echo))
	must(r.l.After(time.Hour, doze)).Unref()
	r.l.NewTimer(doze)
	var got []string
	for h := range r.l.Handles() {
		got = append(got, h.String())
	}
	if len(got) != 2 ||
		!strings.HasPrefix(got[0], fmt.Sprintf("listener %v, calling loop_test.echo at rig_test.go:", listener.LocalAddr())) ||
		!strings.HasPrefix(got[1], "timer due in 1h0m0s, calling loop_test.doze") || !strings.HasSuffix(got[1], "(active, unreferenced)") {
		t.Errorf("got %q", got)
	}
}

func TestMisuse(t *testing.T) {
	each(t, func(r *rig) {
		check(r.l.Post(func() {
			r.is(r.l.Run(background), loop.ErrRunning)
			r.is(r.l.Close(), loop.ErrRunning)
		}))
		r.run()
		conn, _ := r.connection()
		timer := r.l.NewTimer(doze)
		timer.Close()
		conn.Close()
		r.equal("a closed timer", timer.Start(0, 0), "start timer: use of a closed loop or handle")
		r.is(conn.Write([]byte("x"), nil), loop.ErrClosed)
		r.is(conn.Read(func([]byte, error) {}), loop.ErrClosed)
		r.is(conn.CloseWrite(nil), loop.ErrClosed)
		r.equal("no callback", r.l.NewIdle(nil).Start(), "start idle: the callback is nil")
		r.equal("no interval", second(r.l.Every(0, doze)), "start timer: the interval 0s is not positive")

		check(r.l.Close())
		r.is(r.l.Run(background), loop.ErrClosed)
		r.is(r.l.Post(doze), loop.ErrClosed)
		r.is(second(r.l.After(0, doze)), loop.ErrClosed)
		r.is(second(r.l.NewAsync(doze)), loop.ErrClosed)
		r.is(second(r.l.Work(background, func() error { return nil }, nil)), loop.ErrClosed)
		r.is(second(r.l.ListenTCP(loopback, loop.ListenOptions{}, echo)), loop.ErrClosed)
	})
}

func TestPanicPassesThroughRunAndLosesNothing(t *testing.T) {
	for name, schedule := range map[string]func(r *rig, fn func()){
		"timer": func(r *rig, fn func()) { must(r.l.After(0, fn)) },
		"post":  func(r *rig, fn func()) { check(r.l.Post(fn)) },
		"async": func(r *rig, fn func()) {
			var a *loop.Async
			a = must(r.l.NewAsync(func() { a.Close(); fn() }))
			a.Send()
		},
		"read": func(r *rig, fn func()) {
			conn, peer := r.connection()
			must(peer.Write([]byte("x")))
			check(conn.Read(func([]byte, error) { conn.Close(); fn() }))
		},
		"close": func(r *rig, fn func()) { h := r.l.NewIdle(fn); h.OnClose(fn); h.Close() },
		"write": func(r *rig, fn func()) { conn, _ := r.connection(); check(conn.Write(nil, func(error) { fn() })) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, loop.Config{})
			schedule(r, r.noting("other"))
			schedule(r, func() { panic("boom") })
			schedule(r, r.noting("other"))
			r.runToPanic()
			r.run()
			r.saw("other, boom, other")
		})
	}
}

func TestSteadyStateAllocatesNothing(t *testing.T) {
	r := newRig(t, loop.Config{Threshold: time.Hour})
	listener := must(r.l.ListenTCP(loopback, loop.ListenOptions{}, echo))
	conn := must(r.l.ConnectTCP(listener.LocalAddr(), check))
	timeout, nothing := r.l.NewTimer(doze), func() {}
	check(r.l.NewCheck(nothing).Start())
	message, left := make([]byte, 64), 0
	check(conn.Read(func([]byte, error) {
		check(timeout.Start(time.Hour, 0))
		check(r.l.Post(nothing))
		if left--; left > 0 {
			check(conn.Write(message, check))
		} else {
			r.l.Stop()
		}
	}))
	const echoes = 2000
	allocations := testing.AllocsPerRun(2, func() {
		left = echoes
		check(conn.Write(message, nil))
		check(r.l.Run(background))
	})
	if allocations > echoes/10 { // Run itself and the watchdog make a few
		t.Errorf("%v allocations in %d echoes", allocations, echoes)
	}
}
