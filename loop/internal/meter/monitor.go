package meter

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/episode"
	"github.com/loopscope/loopscope/internal/record"
)

// Monitor is the reading side of one loop's instrument. It is safe for concurrent use, and the
// loop never waits for it.
type Monitor struct {
	id        instrument.Identity
	threshold time.Duration
	since     time.Time
	set       *Set
	feed      episode.Feed
	region    *record.Region

	// These pass between the loop and its watchdog.
	tracer  atomic.Pointer[instrument.Tracer]
	ctx     atomic.Pointer[context.Context]
	dozing  atomic.Bool
	roused  chan struct{}
	endings chan ending
	lost    atomic.Uint64 // endings that did not fit

	stop, stopped chan struct{}

	mu     sync.Mutex
	reader record.Reader
	judge  instrument.Judge
	offCPU time.Duration
	stalls episode.Tally
	// final is set once the loop has closed, when its counters are gone.
	final *instrument.Snapshot
}

// Watch adds a loop to the set and starts its watchdog. Closing the loop's meter ends both.
func (s *Set) Watch(name string, threshold time.Duration) (*Monitor, error) {
	executable, _ := os.Executable() // absent if it cannot be told
	m := &Monitor{
		id: instrument.Identity{
			Loop: instrument.NewID(), PID: os.Getpid(), Thread: name, Executable: executable, ProcessStart: epoch,
			Service: cmp.Or(os.Getenv("OTEL_SERVICE_NAME"), filepath.Base(cmp.Or(executable, "go"))),
			Runtime: instrument.RuntimeEmbedded, RuntimeVersion: runtime.Version(),
		},
		threshold: threshold, since: time.Now(), set: s,
		roused: make(chan struct{}, 1), endings: make(chan ending, 16),
		stop: make(chan struct{}), stopped: make(chan struct{}),
		judge: instrument.Judge{Threshold: threshold},
	}
	var err error
	if m.region, err = record.Create(record.About{Identity: m.id, Since: m.since, Threshold: threshold}, Now); err != nil {
		return nil, err
	}
	m.reader.Counters = m.region.Counters()
	s.add(m)
	go (&watchdog{Monitor: m, c: m.reader.Counters, spin: episode.Episode{Publish: m.publish}}).run()
	return m, nil
}

// ID returns the loop's id.
func (m *Monitor) ID() string { return m.id.Loop }

func (m *Monitor) identity(c *record.Counters) instrument.Identity {
	id := m.id
	id.TID = int(c.TID)
	return id
}

// Snapshot returns all that is known of the loop.
func (m *Monitor) Snapshot() *instrument.Snapshot { return m.snapshot(m.set.pool()) }

func (m *Monitor) snapshot(pool *instrument.Pool) *instrument.Snapshot {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.final != nil {
		return m.final
	}
	reading, liveness := m.observe()
	s := m.reader.Snapshot(reading)
	s.Identity, s.Since, s.Liveness, s.Recent = m.identity(m.reader.Counters), m.since, liveness, m.judge.Recent()
	s.Pool = pool
	m.stalls.Fill(s)
	return s
}

// observe must be called with mu held.
func (m *Monitor) observe() (instrument.Reading, instrument.Liveness) {
	at := time.Now()
	reading := m.reader.Reading(at.Sub(epoch), at)
	reading.OffCPU = m.offCPU
	return reading, m.judge.Observe(reading)
}

// Subscribe starts a subscription to the loop's notices, which ends when the loop closes.
func (m *Monitor) Subscribe(buffer int) *instrument.Subscription { return m.feed.Subscribe(buffer) }

// Drops counts what the monitor could not keep.
func (m *Monitor) Drops() map[string]uint64 { return drops(&m.feed, m.lost.Load()) }

func drops(feed *episode.Feed, lostStalls uint64) map[string]uint64 {
	all := feed.Drops()
	all["stalls"] = lostStalls
	return all
}

// Trace has the loop offer its traces to t, from its next stretch until stop is called.
func (m *Monitor) Trace(t *instrument.Tracer) (stop func()) {
	m.tracer.Store(t)
	return func() { m.tracer.CompareAndSwap(t, nil) }
}

// publish reports an event. Calls must not overlap, so only the loop's watchdog makes them.
func (m *Monitor) publish(e instrument.Event) {
	e.Identity = m.identity(m.reader.Counters)
	m.region.Publish(&e)
	m.mu.Lock() // whoever hears of a stall finds it in the next snapshot
	defer m.mu.Unlock()
	m.stalls.Add(m.feed.Publish(e))
	m.set.feed.Publish(e)
}

// Dozing reports whether the watchdog has found nothing to watch, and waits to be roused.
func (m *Monitor) Dozing() bool { return m.dozing.Load() }

// Rouse wakes a watchdog that dozes.
func (m *Monitor) Rouse() {
	m.dozing.Store(false)
	select {
	case m.roused <- struct{}{}:
	default:
	}
}

// stallEnded is how the loop tells its watchdog the exact end of a stall.
func (m *Monitor) stallEnded(e ending) {
	select {
	case m.endings <- e:
		m.Rouse()
	default:
		m.lost.Add(1)
		m.set.lost.Add(1)
	}
}

func (m *Monitor) close() error {
	close(m.stop)
	<-m.stopped
	final := m.Snapshot()
	final.Liveness = instrument.LiveExited
	m.set.retire(m, final)
	m.feed.End(final)
	m.feed.Close()
	m.set.feed.End(final)
	return m.region.Close()
}
