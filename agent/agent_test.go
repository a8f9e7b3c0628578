package agent

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/probes"
)

// watchNode starts the agent, and then a Node whose main loop is turning.
func (w *world) watchNode() (*fakeProcess, *fakeLoop) {
	w.start(Targets{})
	w.pass(time.Second)
	p := w.spawn(1, "node")
	return p, p.poll(1, 1)
}

func TestStallIsToldWhileItLastsAndWithItsExactLength(t *testing.T) {
	inWorld(t, func(w *world) {
		_, loop := w.watchNode()
		loop.stall(100 * ms)
		w.expect("a stretch at the threshold", w.told(), "[]")

		loop.begin()
		w.pass(101 * ms)
		w.expect("while it lasts", w.told(), "[ongoing 100.001ms work]")
		w.expect("the loop", w.listed(), "[1 stalled]")
		w.pass(246 * ms)
		loop.poll()
		w.pass(0)
		w.expect("at its end", w.told(), "[ongoing 100.001ms work ended 347ms work]")
		w.expect("the loop", w.listed(), "[1 running]")
		w.expect("its stalls", w.agent.Loops()[0].Stalls, "map[cpu:1]")
		w.expect("Node's advice", strings.Contains(w.events[1].Advice, "setImmediate"), true)
	})
}

func TestStallWhoseEndIsDroppedStillEnds(t *testing.T) {
	inWorld(t, func(w *world) {
		_, loop := w.watchNode()
		w.with(func() { w.dropNotices = true })
		loop.stall(300 * ms)
		w.spawn(2, "node").poll(2, 1)
		w.pass(2 * time.Second)
		last := w.events[len(w.events)-1]
		w.expect("its end", last.State == instrument.Ended && last.DurationMS > 250 && last.DurationMS <= 300, true)
		w.expect("the loops, one of which was never announced", w.listed(), "[1 idle 2 idle]")
		w.expect("the drops", w.agent.Drops()["kernel_notices"], 2)
	})
}

func TestWorkOutsideTheLoopIsNoStall(t *testing.T) {
	inWorld(t, func(w *world) {
		p, loop := w.watchNode()
		p.place(1, outsideLoop)
		loop.begin()
		w.pass(5 * time.Second)
		w.expect("the reports", w.told(), "[]")
		w.expect("the loop", w.listed(), "[1 exited]")
	})
}

func TestStallEndsWhereItsLoopDid(t *testing.T) {
	inWorld(t, func(w *world) {
		p, loop := w.watchNode()
		loop.begin()
		w.pass(195 * ms)
		p.place(1, outsideLoop)
		w.pass(time.Second)
		w.expect("the reports", w.told(), "[ongoing 100.001ms work ended 190ms work]")
	})
}

func TestOnlyWorkersAreShownBesideTheMainLoop(t *testing.T) {
	inWorld(t, func(w *world) {
		p, _ := w.watchNode()
		p.place(2, inLoop)
		p.place(3, housekeeping)
		p.place(5, outsideLoop)
		p.poll(2, 2)
		chores, unreadable, brief := p.poll(3, 3), p.poll(4, 4), p.poll(5, 5)
		brief.exit()
		w.pass(200 * ms)
		w.expect("the loops", w.listed(), "[1 idle 2 idle]")
		w.expect("housekeeping is dismissed", chores.dismissed, true)

		unreadable.stall(150 * ms)
		w.with(func() { unreadable.pulse.Polls, unreadable.pulse.ZeroPolls = 20, 10 })
		w.pass(100 * ms)
		w.expect("a worker known by its polls", w.listed(), "[1 idle 2 idle 4 running]")
		w.expect("its stall from before then", w.told(), "[ended 150ms]")
	})
}

func TestTargetsDecideWhatIsToldListedOrIgnored(t *testing.T) {
	inWorld(t, func(w *world) {
		w.start(Targets{Exclude: []string{"redis*"}})
		w.pass(time.Second)
		unknown, excluded := w.spawn(1, "other").poll(1, 1), w.spawn(2, "redis-server").poll(2, 1)
		unknown.stall(300 * ms)
		w.expect("the loops", w.listed(), "[1 running]")
		w.expect("the reports", w.told(), "[]")
		w.expect("the excluded is dismissed", excluded.dismissed, true)
	})
}

func TestThreadsOfOnePollerAreOneLoop(t *testing.T) {
	inWorld(t, func(w *world) {
		w.start(Targets{Children: true})
		w.pass(time.Second)
		p := w.spawn(1, "other")
		p.poll(1, 7).poll()
		first := w.agent.Loops()[0]
		p.poll(2, 7)
		loops := w.agent.Loops()
		w.expect("one row, which goes on", len(loops) == 1 && loops[0].SharedPoller && loops[0].Loop == first.Loop && loops[0].Iterations == 1, true)
		w.with(func() { p.exited = true })
		w.pass(2 * time.Second)
		w.expect("after the exit", w.listed(), "[0 exited]")
	})
}

func TestLoopThatHungBeforeTheWatchingIsFound(t *testing.T) {
	inWorld(t, func(w *world) {
		p := w.spawn(1, "node")
		p.place(2, housekeeping)
		p.place(3, outsideLoop)
		w.spawn(10, "node").place(10, outsideLoop) // still starting up
		w.start(Targets{})
		w.pass(200 * ms)
		w.expect("the loops", w.listed(), "[1 stalled]")
		w.expect("since before the watching", w.events[0].BeganBeforeAttach, true)
	})
}

func TestExitLetsGoOfAProcessAtOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		p, loop := w.watchNode()
		since := w.agent.Loops()[0].Since
		loop.begin()
		w.pass(200 * ms)
		loop.exit()
		w.with(func() { p.exited = true })
		w.pass(0)
		w.expect("the reports", w.told(), "[ongoing 100.001ms work ended 200ms work]")
		w.expect("open files, and the slot", []any{p.openStacks, loop.released}, "[0 true]")
		w.expect("its start", w.ended[0].Since, since)
		w.pass(exitedFor + time.Second)
		w.expect("what is left", []any{w.listed(), len(w.agent.processes)}, "[[] 0]")
	})
}

func TestHungProcessesHoldUpNoOthers(t *testing.T) {
	inWorld(t, func(w *world) {
		w.start(Targets{})
		w.pass(time.Second)
		var hung *fakeProcess
		var loop *fakeLoop
		for pid := 100; pid < 120; pid++ {
			hung = w.spawn(pid, "MainThread")
			hung.hung = true
			loop = hung.poll(pid, 1)
		}
		w.pass(5 * time.Second)
		p := w.spawn(1, "node")
		p.place(2, inLoop)
		p.poll(2, 1).stall(300 * ms)
		w.expect("another's worker", w.told(), "[ongoing 100.001ms work ended 300ms work]")

		for range 100 {
			loop.stall(90 * ms)
		}
		loop.begin()
		w.pass(700 * ms)
		w.with(func() { w.expect("samples that hang", hung.observed, 1) })
		w.expect("a hung one's stall, without a stack", w.told()[2:], "[ongoing 125ms]")
		start := time.Now()
		w.close()
		w.expect("closing is brief", time.Since(start) <= 2*readPatience, true)
	})
}

func TestStallsWhoseNoticesComeLateAreToldOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		_, loop := w.watchNode()
		var late []probes.Notice
		w.with(func() { w.dropNotices = true })
		for range 2 {
			stretch := probes.Stretch{Start: w.Now(), End: w.Now().Add(200 * ms)}
			late = append(late, probes.Notice{Kind: probes.LongStretch, Key: loop.owner.Key, Stretch: stretch})
			loop.stall(200 * ms)
			w.pass(time.Second)
		}
		for _, notice := range late {
			w.queue <- notice
		}
		w.pass(0)
		w.expect("its stalls", w.agent.Loops()[0].Stalls, "map[cpu:2]")
	})
}

func TestWorkerThatHangsGetsASecondLook(t *testing.T) {
	inWorld(t, func(w *world) {
		p, _ := w.watchNode()
		p.place(2, outsideLoop)
		worker := p.poll(2, 2)
		w.pass(time.Second)
		p.place(2, inLoop)
		worker.begin()
		w.pass(200 * ms)
		w.expect("the loops", w.listed(), "[1 idle 2 stalled]")
	})
}

func TestSlowScrapeDelaysNoReport(t *testing.T) {
	inWorld(t, func(w *world) {
		_, loop := w.watchNode()
		w.with(func() { loop.slowFill = time.Second })
		var scraped []string
		var scrape sync.WaitGroup
		scrape.Go(func() { scraped = w.listed() })
		loop.stall(200 * ms)
		w.expect("the reports", w.told(), "[ongoing 100.001ms work ended 200ms work]")
		loop.exit()
		scrape.Wait()
		w.expect("a loop that exits meanwhile", scraped, "[1 exited]")
	})
}

func TestCloseReportsWhatIsOpenAndEachLoopOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		p, loop := w.watchNode()
		p.place(2, inLoop)
		p.poll(2, 2).exit()
		loop.begin()
		w.pass(730 * ms)
		w.close()
		w.expect("the reports", w.told(), "[ongoing 100.001ms work ongoing 730ms work]")
		w.expect("the summaries", []any{len(w.ended), w.ended[0].Liveness, w.ended[1].Liveness}, "[2 exited stalled]")
		w.pass(0)
		w.expect("open files", p.openStacks, 0)
	})
}

func TestStormOfSamplesIsBoundedAndSparesACalmLoop(t *testing.T) {
	stormSparesACalmLoop(t, 150*ms)
	stormSparesACalmLoop(t, 99*ms) // long enough to be sampled, and no stall
}

func stormSparesACalmLoop(t *testing.T, length time.Duration) {
	inWorld(t, func(w *world) {
		_, calm := w.watchNode()
		var storm []*fakeLoop
		for pid := 100; pid < 150; pid++ {
			storm = append(storm, w.spawn(pid, "node").poll(pid, 1))
		}
		for range 40 {
			for _, loop := range storm {
				loop.poll()
				loop.begin()
			}
			w.pass(length)
		}
		calm.stall(150 * ms)
		last := w.events[len(w.events)-1]
		w.expect("the calm loop's stall has its culprit", last.PID == 1 && last.Culprit() != nil, true)
		var samples int
		w.with(func() {
			for _, p := range w.processes {
				samples += p.observed
			}
		})
		// Unbounded, there would be 10,000 or more. A sample is charged at least 0.4 ms.
		w.expect("samples are few, and refusals counted", samples < 3000 && w.agent.Drops()["stack_samples"] > 0, true)
	})
}

// Whatever loops do, each stall is told once with its length, and each loop is summed up once.
func TestRandomLoopsAreToldExactly(t *testing.T) {
	for seed := range uint64(20) {
		inWorld(t, func(w *world) {
			w.start(Targets{})
			w.pass(time.Second)
			const loops = 8
			var want [loops]time.Duration
			var lives sync.WaitGroup
			for i := range loops {
				loop, random := w.spawn(i+1, "node").poll(i+1, 1), rand.New(rand.NewPCG(seed, uint64(i)))
				lives.Go(func() {
					for range 30 {
						busy := time.Duration(1+random.IntN(250)) * ms
						loop.begin()
						time.Sleep(busy)
						loop.poll()
						if busy > 100*ms {
							want[i] += busy
						}
						w.agent.Loops()
						time.Sleep(time.Duration(random.IntN(2)*random.IntN(80)) * ms)
					}
					if random.IntN(2) == 0 {
						loop.exit()
					}
				})
			}
			lives.Wait()
			w.close()

			var got [loops]time.Duration
			for _, e := range w.events {
				if e.State == instrument.Ended {
					got[e.PID-1] += max(e.Duration(), instrument.FromMs(e.TotalMS))
				}
			}
			w.expect(fmt.Sprint("time in stalls with seed ", seed), got, want)
			w.expect("the summaries", len(w.ended), loops)
		})
	}
}
