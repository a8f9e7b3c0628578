package episode

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/loopscope/loopscope/instrument"
)

// stall is one in a loop, blamed on a function, with a stack and samples of a given depth.
func stall(loop, culprit string, ms float64, depth int) instrument.Event {
	e := instrument.Event{Type: instrument.Stall, Start: time.Now(), DurationMS: ms, Cause: instrument.CauseCPU}
	e.Loop, e.Service = loop, loop
	for range depth {
		e.Stack = append(e.Stack, instrument.Frame{Function: culprit, File: "/srv/shop/node_modules/render/index.js", Line: 7, User: true})
	}
	e.Samples = slices.Repeat([]instrument.Sample{{Stack: e.Stack, Count: 1}}, min(depth, 4))
	return e
}

func TestOnlyNewsIsReported(t *testing.T) {
	var told []string
	ids := map[string]time.Time{}
	p := Episode{Publish: func(e instrument.Event) {
		told = append(told, fmt.Sprint(e.State, " ", e.DurationMS))
		if start, ok := ids[e.ID]; ok && !start.Equal(e.Start) {
			t.Errorf("the start moved from %v to %v", start, e.Start)
		}
		ids[e.ID] = e.Start
	}}
	p.End()
	p.Flush()
	p.Observe(stall("a", "", 101, 0))
	p.Observe(stall("a", "parse", 110, 1)) // a first stack
	p.Observe(stall("a", "render", 200, 1))
	for ms := 220.0; ms < 200_000; ms += 20 {
		p.Observe(stall("a", "render", ms, 1))
	}
	p.Flush()
	p.End()
	p.Conclude(stall("a", "", 150, 0))

	want := "[ongoing 101 ongoing 110 ongoing 220 ongoing 1220 ongoing 2440 ongoing 4880 ongoing 9760 ongoing 19520 ongoing 39040 " +
		"ongoing 78080 ongoing 138080 ongoing 198080 ongoing 199980 ended 199980 ended 150]"
	if fmt.Sprint(told) != want || len(ids) != 2 || p.Open() != nil {
		t.Errorf("%d faults were told as %v", len(ids), told)
	}
}

// reader adds up what a feed sends.
type reader struct {
	bytes, stalls int
	totalMS       float64
	latest        map[string]*instrument.Event
	done          chan struct{}
}

func read(feed *Feed) *reader {
	r, notices := &reader{latest: map[string]*instrument.Event{}, done: make(chan struct{})}, feed.Subscribe(1<<16)
	go func() {
		defer close(r.done)
		for notice := range notices.C {
			if e := notice.Event; e != nil {
				line, _ := json.Marshal(e)
				r.bytes, r.latest[e.ID] = r.bytes+len(line), e
				if e.State == instrument.Ended {
					r.stalls, r.totalMS = r.stalls+max(e.Count, 1), r.totalMS+max(e.TotalMS, e.DurationMS)
				}
			}
		}
	}()
	return r
}

func publisher(feed *Feed) Episode {
	return Episode{Publish: func(e instrument.Event) { feed.Publish(e) }}
}

func TestStormsAreBoundedAndLoseNoStall(t *testing.T) {
	for _, c := range []struct {
		loops, culprits, depth int
		length, stall          time.Duration
		mostBytes              int
	}{
		{1, 1, 3, time.Minute, 120 * time.Millisecond, 150e3},
		{20, 1000, 100, 50 * time.Second, 120 * time.Millisecond, 5e6},
		{20, 1000, 100, 10 * time.Minute, 1500 * time.Millisecond, 25e6},
		{300, 1000, 20, 2 * time.Minute, 2 * time.Second, 12e6},
	} {
		synctest.Test(t, func(t *testing.T) {
			var feed Feed
			r, random, stalls := read(&feed), rand.New(rand.NewPCG(1, 2)), 0
			for range c.length / c.stall {
				for loop := range c.loops {
					p, e := publisher(&feed), stall(fmt.Sprint(loop), fmt.Sprint("f", random.IntN(c.culprits)), instrument.Ms(c.stall), c.depth)
					p.Observe(e)
					p.End()
					stalls++
				}
				time.Sleep(c.stall)
			}
			time.Sleep(longestFold + flushEvery)
			synctest.Wait()
			if r.stalls != stalls || r.totalMS != float64(stalls)*instrument.Ms(c.stall) || r.bytes > c.mostBytes {
				t.Errorf("%+v: %d bytes tell of %d of %d stalls, and %g ms", c, r.bytes, r.stalls, stalls, r.totalMS)
			}
			for _, e := range r.latest {
				if e.State != instrument.Ended || len(e.Stack) < c.depth && e.StackNote != stormNote {
					t.Fatalf("%+v: %s, with %d frames", c, e.Summary, len(e.Stack))
				}
			}
			if trimmed := feed.Drops()["storm_stacks"]; (trimmed > 0) != (c.culprits > 1) {
				t.Errorf("%+v: %d events lost their stacks", c, trimmed)
			}
			feed.Close()
		})
	}
}

func TestStormHidesNoOtherLoopAndNoHang(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var feed Feed
		r := read(&feed)
		for i := range 20 * 300 {
			p := publisher(&feed)
			p.Conclude(stall(fmt.Sprint(i%20), fmt.Sprint("f", i), 120, 100))
			time.Sleep(6 * time.Millisecond)
		}
		calm, hung := publisher(&feed), publisher(&feed)
		calm.Observe(stall("calm", "f", 120, 100))
		hung.Observe(stall("0", "f", 1000, 100))
		synctest.Wait()
		for _, p := range []Episode{calm, hung} {
			if e := r.latest[p.Open().ID]; e == nil || len(e.Stack) != 100 {
				t.Errorf("loop %s was reported as %+v", p.Open().Loop, e)
			}
		}
		feed.Close()
		<-r.done
		if r.stalls != 20*300 {
			t.Errorf("closing left %d stalls told", r.stalls)
		}
	})
}

func TestStormOfLongStallsHidesNoCalmLoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var feed Feed
		r := read(&feed)
		for round := range 200 {
			for loop := range 20 {
				p := publisher(&feed)
				p.Observe(stall(fmt.Sprint(loop), fmt.Sprint("f", round), 1000, 100))
				p.Conclude(stall(fmt.Sprint(loop), fmt.Sprint("f", round), 1500, 100))
				time.Sleep(75 * time.Millisecond)
			}
			if round%20 == 19 {
				calm := publisher(&feed)
				calm.Observe(stall("calm", "f", 120, 100))
				synctest.Wait()
				if e := r.latest[calm.Open().ID]; e == nil || len(e.Stack) != 100 {
					t.Fatalf("after %d rounds the calm loop was reported as %+v", round, e)
				}
				calm.End()
			}
		}
		feed.Close()
	})
}

func TestStallThatIsOpenInAStormIsToldWhenTheWatchingStops(t *testing.T) {
	var feed Feed
	r, p := read(&feed), publisher(&feed)
	for range 2 * loopBurst {
		p.Conclude(stall("a", "f", 120, 1))
	}
	p.Observe(stall("a", "f", 900, 1))
	feed.End(&instrument.Snapshot{Identity: instrument.Identity{Loop: "a"}})
	feed.Close()
	<-r.done
	if e := r.latest[p.Open().ID]; e == nil || e.State != instrument.Ongoing {
		t.Errorf("it was told as %+v", e)
	}
}

func TestFoldNeverBlamesOneCulpritForAnothersTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var feed Feed
		r := read(&feed)
		const culprits, each = 30, 10
		for i := range culprits * each {
			p := publisher(&feed)
			p.Conclude(stall("a", fmt.Sprint("f", i%culprits), 120, 1))
		}
		feed.End(&instrument.Snapshot{Identity: instrument.Identity{Loop: "a"}})
		feed.Close()
		<-r.done
		for _, e := range r.latest {
			if e.Culprit() != nil && e.Count > each {
				t.Error(e.Summary)
			}
		}
		if r.stalls != culprits*each {
			t.Errorf("%d stalls were told", r.stalls)
		}
	})
}
