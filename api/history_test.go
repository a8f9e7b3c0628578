package api

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/timeline"
)

// patience is how long an event is held back for the history to store it.
const patience = time.Second

func saved(history timeline.History) []*instrument.Event {
	events, _ := history.Events(context.Background(), timeline.Filter{To: time.Now().Add(time.Hour)}, timeline.Cursor{}, 100) // memory never fails
	return events
}

// disk is a history whose writes can be made to fail or to wait.
type disk struct {
	*timeline.Memory
	full atomic.Bool
	hold chan struct{}
}

func (d *disk) SaveEvents(events []*instrument.Event) error {
	if d.hold != nil {
		<-d.hold
	}
	if d.full.Load() {
		return errors.New("no room")
	}
	return d.Memory.SaveEvents(events)
}

func TestAFullHistoryLosesNoEventThatMemoryCanHold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from, history := new(source), &disk{Memory: timeline.NewMemory()}
		l := from.add("a", instrument.LiveRunning)
		told := make(chan error, 10)
		s := start(t, from, Options{History: history, OnHistoryProblem: func(err error) { told <- err }})
		from.Publish(stallOf(l, instrument.Ended, 150))
		early := from.Publish(stallOf(l, instrument.Ongoing, 101))
		pass(time.Second)

		history.full.Store(true)
		later := *early
		later.DurationMS = 200
		stall := from.Publish(later)
		pass(0)
		expect(t, "loops", services(fetch[loopList](t, s, "/loops")), "a:stalled")
		expect(t, "events", len(fetch[eventList](t, s, "/events").Events), 2)
		expect(t, "the event", fetch[explained](t, s, "/events/"+stall.ID).DurationMS, 200)
		expect(t, "its problem", fetch[problemList](t, s, "/problems").Problems[0].TotalMS, 350)
		expect(t, "status", fetch[status](t, s, "/status").HistoryProblem, "no room")

		pass(time.Minute)
		history.full.Store(false)
		pass(timeline.Tiers[0].Step)
		expect(t, "saved after all", len(saved(history)), 2)
		expect(t, "its problem, once", fetch[problemList](t, s, "/problems").Problems[0].TotalMS, 350)
		expect(t, "status", fetch[status](t, s, "/status").HistoryProblem, "")
		expect(t, "what the operator was told", fmt.Sprint(<-told, <-told, len(told)), "no room <nil> 0")
	})
}

// cluttered is a history that cannot expire while it is stuck.
type cluttered struct {
	*timeline.Memory
	stuck atomic.Bool
}

func (c *cluttered) Expire(context.Context, time.Time) error {
	if c.stuck.Load() {
		return errors.New("disk I/O error")
	}
	return nil
}

func TestAFailureToExpireIsToldThoughSavesWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from, history, told := new(source), &cluttered{Memory: timeline.NewMemory()}, make(chan error, 10)
		l := from.add("a", instrument.LiveRunning)
		history.stuck.Store(true)
		s := start(t, from, Options{History: history, OnHistoryProblem: func(err error) { told <- err }})
		from.Publish(stallOf(l, instrument.Ended, 150))
		pass(5 * time.Minute)
		expect(t, "events", len(saved(history)), 1)
		expect(t, "status", fetch[status](t, s, "/status").HistoryProblem, "delete old history: disk I/O error")

		history.stuck.Store(false)
		pass(time.Minute)
		expect(t, "status", fetch[status](t, s, "/status").HistoryProblem, "")
		expect(t, "what the operator was told", fmt.Sprint(<-told, <-told, len(told)), "delete old history: disk I/O error <nil> 0")
	})
}

func TestEventsThatMemoryCannotHoldAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from, history := new(source), &disk{Memory: timeline.NewMemory()}
		l := from.add("a", instrument.LiveRunning)
		history.full.Store(true)
		s := start(t, from, Options{History: history})
		for range 1003 {
			from.Publish(stallOf(l, instrument.Ended, 150))
			pass(2 * time.Second) // too slow for a storm
		}
		expect(t, "dropped", fetch[status](t, s, "/status").Drops["unsaved_events"], 3)
		expect(t, "served", len(fetch[eventList](t, s, "/events?limit=1000").Events), 1000)
	})
}

func TestAnEventIsSavedBeforeItIsShownUnlessTheHistoryHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from, history := new(source), &disk{Memory: timeline.NewMemory(), hold: make(chan struct{})}
		l := from.add("a", instrument.LiveRunning)
		s := start(t, from, Options{History: history})
		stall := stallOf(l, instrument.Ongoing, 200)
		from.Publish(stall)
		pass(patience / 2)
		expect(t, "shown while being saved", fetch[timeline.Loop](t, s, "/loops/a-loop").LastStall != nil, false)
		pass(patience)
		expect(t, "shown once patience is out", services(fetch[loopList](t, s, "/loops")), "a:stalled")
		expect(t, "status", fetch[status](t, s, "/status").HistoryProblem, "the disk is not answering; events wait in memory until it does")

		stall.State = instrument.Ended
		from.Publish(stall)
		pass(0)
		expect(t, "the next report does not wait", fetch[explained](t, s, "/events/"+stall.ID).State, instrument.Ended)
		close(history.hold)
		s.Close()
		expect(t, "the last report is the one saved", saved(history)[0].State, instrument.Ended)
	})
}

func TestALongHangIsSavedAsItGrows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from, history := new(source), timeline.NewMemory()
		l := from.add("a", instrument.LiveStalled)
		start(t, from, Options{History: history})
		stall := from.Publish(stallOf(l, instrument.Ongoing, 200))
		from.change(func() { l.LastStall, l.Open = stall, time.Hour })
		pass(2 * timeline.Tiers[0].Step)
		expect(t, "length", saved(history)[0].Duration(), time.Hour)
	})
}

func TestStarvationGoesOnWhileTheQueueIsNotMeasured(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from := new(source)
		l := from.add("a", instrument.LiveRunning)
		l.Pool = &instrument.Pool{Threads: 4}
		s := start(t, from, Options{})
		from.Publish(instrument.Event{Type: instrument.PoolStarved, ID: instrument.NewID(), State: instrument.Ongoing, Start: time.Now(), Identity: l.Identity})
		pass(time.Minute)
		expect(t, "starved", fetch[timeline.Loop](t, s, "/loops/a-loop").Now.Starved, true)
	})
}

func TestASpinOrStarvationGrowsWhileTheLoopShowsIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from := new(source)
		l := from.add("a", instrument.LiveSpinning)
		l.Pool = &instrument.Pool{DepthKnown: true, Queued: 3}
		s := start(t, from, Options{})
		begin := instrument.Event{State: instrument.Ongoing, Start: time.Now(), DurationMS: 1000, Identity: l.Identity}
		for _, begin.Type = range []instrument.EventType{instrument.Spin, instrument.PoolStarved} {
			begin.ID = instrument.NewID()
			from.Publish(begin)
		}
		lengths := func(query string) (minutes []float64) {
			for _, p := range fetch[problemList](t, s, "/problems?"+query).Problems {
				minutes = append(minutes, instrument.FromMs(p.TotalMS).Round(time.Minute).Minutes())
			}
			return minutes
		}
		pass(10 * time.Minute)
		expect(t, "in the last minutes", fmt.Sprint(lengths("from=2m")), "[10 10]")

		// Their last reports are lost, and later the pool has a queue again.
		from.change(func() { l.Liveness, l.Pool = instrument.LiveRunning, &instrument.Pool{DepthKnown: true} })
		pass(time.Minute)
		from.change(func() { l.Pool = &instrument.Pool{DepthKnown: true, Queued: 1} })
		pass(time.Minute)
		expect(t, "once over", fmt.Sprint(lengths("from=1h")), "[10 10]")
		expect(t, "still starved", fetch[timeline.Loop](t, s, "/loops/a-loop").Now.Starved, false)
	})
}

// slowDisk is a history that takes its time over each write of series.
type slowDisk struct{ *timeline.Memory }

func (d *slowDisk) SaveBins(bins []timeline.Bin) error {
	time.Sleep(200 * time.Millisecond)
	return d.Memory.SaveBins(bins)
}

func TestLoopsThatExitOneAfterAnotherAreAllKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const loops = 200
		from := new(source)
		s := start(t, from, Options{History: &slowDisk{timeline.NewMemory()}})
		for i := range loops {
			from.End(&instrument.Snapshot{
				Identity: instrument.Identity{Loop: fmt.Sprint(i)}, Since: time.Now(), Time: time.Now(), Liveness: instrument.LiveExited, Busy: time.Millisecond,
			})
			pass(time.Millisecond)
		}
		pass(time.Minute)
		expect(t, "past loops", len(fetch[loopList](t, s, "/loops?past=true").Loops), loops)
		expect(t, "dropped", fetch[status](t, s, "/status").Drops["unsaved_series"], 0)
	})
}
