package libuv

import (
	"sync/atomic"
	"time"

	"github.com/loopscope/loopscope/agent/internal/libuv/decode"
	"github.com/loopscope/loopscope/agent/internal/unwind/target"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/probes"
)

// readEvery is how often the counts of a turning loop are read.
const readEvery = time.Second

// searchPauses lie between the searches for a libuv loop with a thread's poller. What is known of
// a process's mappings can be five seconds old, and so can lack a libuv that was just loaded.
var searchPauses = [...]time.Duration{0, 200 * time.Millisecond, 5 * time.Second}

// Loop is the libuv side of a followed loop. A nil *Loop knows nothing.
type Loop struct {
	process  *process
	base     *probes.Loop
	identity instrument.Identity
	// idleMetrics is asked for at every tick, so it needs no lock.
	idleMetrics atomic.Bool

	// The process's lock guards the rest.
	left bool
	// last is the pulse at the last look, and unread says that the loop has run since it was read.
	last     probes.Pulse
	unread   bool
	nextRead probes.Time
	// address is that of the uv_loop_t, or zero. state is nil unless one has ever been found.
	address  uint64
	state    *decode.LoopState
	searched int
	// stalled is the length of all its stalls, and stalledOnCPU the part of that spent running.
	stalled, stalledOnCPU time.Duration
	loopPhases
}

// notePulse reports whether the loop has run since the last call.
func (l *Loop) notePulse() bool {
	pulse := l.base.Pulse(0)
	ran := pulse.BusySince != 0 || pulse.Polls != l.last.Polls || pulse.Busy != l.last.Busy
	if pulse.Poller != l.last.Poller {
		l.searched, l.nextRead, ran = 0, 0, true
	}
	l.last, l.unread = pulse, l.unread || ran
	return ran
}

// work returns the loop's busy time outside stalls, by which the phases' gaps are measured.
func (l *Loop) work(now probes.Time) time.Duration {
	pulse := l.base.Pulse(now)
	if instrument.Stalled(pulse.Open, l.process.watcher.options.Threshold) {
		pulse.Busy -= pulse.Open
	}
	return pulse.Busy - l.stalled
}

// cpu returns the part of work that was spent running, by which the jobs' gaps are measured.
// Unlike the rest, it hardly grows when the workers pay for uprobes.
func (l *Loop) cpu(now probes.Time) time.Duration {
	pulse := l.base.Pulse(now)
	off, open := l.base.OffCPU(now)
	if instrument.Stalled(pulse.Open, l.process.watcher.options.Threshold) {
		open = pulse.Open
	}
	return pulse.Busy - off - open - l.stalledOnCPU
}

// loopReading carries a loop's reading from under the lock, and back.
type loopReading struct {
	loop        *Loop
	address, sp uint64
	fd          int
	state       decode.LoopState
	found       bool
}

func (l *Loop) readingDue(now probes.Time) bool {
	mayBeLibuv := l.last.FD >= 0 && l.searched <= len(searchPauses)
	return mayBeLibuv && l.unread && now >= l.nextRead
}

func (l *Loop) beginReading(now probes.Time) loopReading {
	l.unread, l.nextRead = false, now.Add(max(readEvery, l.process.watcher.idleInterval()))
	return loopReading{loop: l, address: l.address, sp: l.base.StackPointer(), fd: l.last.FD}
}

func (r *loopReading) take(library *decode.Library) {
	r.state, r.found = library.ReadLoop(r.address, r.fd)
	if !r.found {
		r.address = library.FindLoop(r.sp, r.fd)
		r.state, r.found = library.ReadLoop(r.address, r.fd)
	}
}

func (r *loopReading) keep() {
	l := r.loop
	l.address = r.address
	if !r.found {
		if l.searched < len(searchPauses) {
			l.unread, l.nextRead = true, probes.Now().Add(searchPauses[l.searched])
		}
		l.searched++
		return
	}
	if r.state.IdleMetrics {
		l.idleMetrics.Store(true)
	}
	first := l.state == nil
	l.state, l.searched = &r.state, 0
	if first && !l.left {
		l.process.phases.admit(l)
	}
}

// IdleMetrics reports whether the loop is known to make a zero poll before every blocking one.
func (l *Loop) IdleMetrics() bool {
	return l != nil && l.idleMetrics.Load()
}

// Timers reads the loop's timers, and so may block. There are none until the loop has been found.
func (l *Loop) Timers() decode.Timers {
	var address uint64
	if l != nil {
		l.process.locked(func() { address = l.address })
	}
	if address == 0 {
		return decode.Timers{}
	}
	return decode.ReadTimers(target.NewView(target.Memory(l.identity.PID)), address)
}

// Stalled tells of a stall that has ended, so that it counts once and at its true length,
// whether a window was open or not.
func (l *Loop) Stalled(e *instrument.Event) {
	if l == nil {
		return
	}
	l.process.locked(func() {
		l.stalledOnCPU += instrument.FromMs(e.Breakdown[instrument.CauseCPU] + e.Breakdown[instrument.CauseGC])
		l.stalled += e.Duration()
		if !l.left {
			l.countStall(probes.Now().Add(-time.Since(e.Start)), e.Duration(), e.Phase)
		}
	})
}

// Fill adds the phases, the handles and requests and the pool to a snapshot.
func (l *Loop) Fill(s *instrument.Snapshot) {
	if l == nil {
		return
	}
	p, now := l.process, probes.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	s.Pool = p.pool.snapshot(now)
	if l.state != nil {
		s.Handles = map[string]int{instrument.AnyKind: l.state.Handles}
		s.Requests = map[string]int{instrument.AnyKind: l.state.Requests}
		l.fillPhases(s, now)
	}
}

// Leave says that the loop is over. Fill then gives its last numbers.
func (l *Loop) Leave() {
	if l == nil {
		return
	}
	l.process.locked(func() {
		if !l.left {
			l.process.remove(l)
			l.left = true
		}
	})
}
