package probes

import (
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/loopscope/loopscope/instrument"
)

// Key tells a loop from all others, also from earlier ones in its slot.
type Key struct{ Slot, Generation uint32 }

// Program tells one run of a program from all others, across exec and the reuse of ids.
type Program struct {
	PID int
	// Started is the time from boot to the start of the process.
	Started time.Duration
	execs   uint64
}

// Owner says whose a slot is.
type Owner struct {
	Key     Key
	Program Program
	TID     int
	// Name is the kernel's short name of the process.
	Name  string
	Found Time
}

// Loop is a view of one thread's slot. Whoever takes it up must end with Release or Dismiss.
type Loop struct {
	Owner
	probes *Probes
	slot   *bpfLoop
}

// Loop returns the loop with the key. It means nothing unless it is [Loop.Held].
func (p *Probes) Loop(key Key) *Loop {
	slot := &p.slots.all[key.Slot]
	owner := &slot.Owner
	return &Loop{probes: p, slot: slot, Owner: Owner{
		Key:     key,
		Program: Program{int(owner.Pid), time.Duration(owner.ProcessStart), owner.ExecId},
		TID:     int(owner.Tid),
		Name:    unix.ByteSliceToString(owner.Comm[:]),
		Found:   Time(owner.Found),
	}}
}

// Held reports whether the loop still has its slot. If so, all that has been read of it was its own.
func (l *Loop) Held() bool { return atomic.LoadUint32(&l.slot.Generation) == l.Key.Generation }

// Pulse is the small part of a loop's state that is read many times a second.
type Pulse struct {
	// BusySince is the start of the open stretch, or zero.
	BusySince Time
	// Reentered is the start of a stretch that has polled from deeper in the stack, or zero. Those
	// polls count as turns unless [Loop.JudgeReentry] says otherwise.
	Reentered Time
	// Ended says that the poller is closed or the loop was said to have stopped. The thread may
	// yet poll again, unless it is Gone.
	Ended, Gone bool
	// AsleepSince is when the thread's sleep in a syscall began, or zero. Parked is as in [Loop.Park].
	AsleepSince Time
	Parked      bool
	// Polls counts the epoll calls, and ZeroPolls those with a zero timeout. Reprobes counts the
	// blocking ones that came straight after an empty zero poll: where libuv keeps idle metrics,
	// that pair is one iteration.
	Polls, ZeroPolls, Reprobes uint64
	// TimedOut says that some wait has lasted until its timeout.
	TimedOut bool
	// Busy and Wait include what is under way. Denied is the time that ended stretches spent
	// preempted or throttled.
	Busy, Wait, Open, Denied time.Duration
	// Transfers counts the reads and writes that moved data, during [Probes.CountTransfers].
	Transfers uint64
	// NestedWaits counts the open stretch's blocking polls of other pollers.
	NestedWaits uint64
	// Poller is the kernel's object behind the descriptor FD. It is zero, and FD is -1, if not known.
	Poller uint64
	FD     int
}

// Pulse reads the loop's state. The time now must be taken before the call, so that a stretch
// is never taken for longer than it is. Caught in mid-update, Busy or Wait may read short.
func (l *Loop) Pulse(now Time) Pulse {
	raw := l.slot.Pulse
	// A stretch or wait that ends meanwhile would count twice. The probes close one before they
	// add it up, so it is enough to read the sums first.
	ended := atomic.LoadUint64(&l.slot.Stretches.Sum)
	raw.Waited = atomic.LoadUint64(&l.slot.Pulse.Waited)
	m := l.moment()
	raw.BusySince, raw.Since = uint64(m.busySince), uint64(m.since)

	place := m.place
	pulse := Pulse{
		BusySince: Time(raw.BusySince), Ended: place >= bpfPlaceRESTING, Gone: place == bpfPlaceGONE,
		Polls: raw.Polls, ZeroPolls: l.slot.Zero, Reprobes: raw.Reprobes, TimedOut: l.slot.Lateness.Max > 0,
		Transfers: raw.Transfers, NestedWaits: raw.NestedWaits, Poller: raw.Poller, FD: int(raw.Fd),
		Busy: time.Duration(ended) + m.busy, Wait: time.Duration(raw.Waited) + m.waited, Denied: time.Duration(raw.Denied),
		AsleepSince: m.asleepSince, Parked: l.isParked(m),
	}
	pulse.Reentered = l.reentered()
	switch {
	case l.isInCallback(pulse.Reentered):
		pulse.BusySince, pulse.Open = pulse.Reentered, max(now.Sub(pulse.Reentered), 0)
		pulse.Busy, pulse.Wait = time.Duration(l.slot.Reentry.Busy)+pulse.Open, time.Duration(l.slot.Reentry.Waited)
	case raw.BusySince != 0 && raw.BusySince == atomic.LoadUint64(&l.slot.StopStretch):
		pulse.Busy += Time(atomic.LoadUint64(&l.slot.StopTime)).Sub(pulse.BusySince)
		pulse.BusySince, pulse.Ended = 0, true
	case raw.BusySince != 0:
		pulse.Open = max(now.Sub(pulse.BusySince), 0)
		pulse.Busy += pulse.Open
	case place == bpfPlaceWAITING:
		pulse.Wait += max(now.Sub(Time(raw.Since)), 0)
	}
	return pulse
}

// BusySince returns the start of the open stretch, or zero.
func (l *Loop) BusySince() Time {
	if start := l.reentered(); l.isInCallback(start) {
		return start
	}
	return l.moment().busySince
}

// OpenStretch returns the stretch that began at start, up to now. It reports false if that has ended.
// A reentered stretch has not, unless its polls have been judged to be turns.
func (l *Loop) OpenStretch(start, now Time) (Stretch, bool) {
	if start == l.reentered() {
		return l.reenteredStretch(start, now), start == l.reentered()
	}
	stretch := Stretch{Start: start, End: now, BeforeAttach: atomic.LoadUint32(&l.slot.Pulse.BeforeAttach) != 0}
	stretch.Usage = l.openOffCPU(now).usage(stretch.Length(), &l.slot.Syscalls)
	return stretch, l.BusySince() == start && uint64(start) != atomic.LoadUint64(&l.slot.StopStretch)
}

func (l *Loop) openOffCPU(now Time) offCPU {
	off := offCPU(l.slot.Open)
	m := l.moment()
	place, since := m.place, m.since
	if int(place) < len(off.In) && now > since {
		off.In[place] += uint64(now - since)
		if place == bpfPlaceBLOCKED {
			off.Blocked[int(l.slot.Pulse.Syscall)%len(off.Blocked)] += uint64(now - since)
		}
	}
	return off
}

// Fill sets the histograms, poll counts and breakdowns of s, to go with the pulse read at now.
func (l *Loop) Fill(s *instrument.Snapshot, pulse *Pulse, now Time) {
	slot := l.slot
	s.Wakeups, s.Events = slot.ByEvent, slot.Events
	s.Poll.Zero, s.Poll.Finite, s.Poll.Infinite = slot.Zero, slot.Finite, slot.Infinite
	s.Poll.ByEvent, s.Poll.ByTimeout, s.Poll.BySignal = slot.ByEvent, slot.ByTimeout, slot.BySignal
	s.Stretches = histogram(unsafe.Pointer(&slot.Stretches))
	s.Poll.Asked = histogram(unsafe.Pointer(&slot.Asked))
	s.Poll.Lateness = histogram(unsafe.Pointer(&slot.Lateness))

	off := offCPU(slot.Total)
	if l.isInCallback(pulse.Reentered) {
		off = l.totalInCallback(now)
	} else if pulse.BusySince != 0 {
		if open := l.openOffCPU(now); l.BusySince() == pulse.BusySince {
			off.add(&open)
		}
	}
	usage := off.usage(pulse.Busy, &slot.Syscalls)
	s.Spent, s.Blocked = usage.Spent, usage.Blocked
}

// The probes' histogram has the model's layout.
var _ [unsafe.Sizeof(instrument.Histogram{})]byte = [unsafe.Sizeof(bpfLoop{}.Stretches)]byte{}

func histogram(raw unsafe.Pointer) instrument.Histogram { return *(*instrument.Histogram)(raw) }

// Stop says that the loop stopped at the time at, during the stretch that began at start, and
// left its poller open. The rest of that stretch is neither busy nor waiting time.
func (l *Loop) Stop(start, at Time) {
	atomic.StoreUint64(&l.slot.StopTime, uint64(at))
	atomic.StoreUint64(&l.slot.StopStretch, uint64(start))
}

// Release gives up the slot. If the thread polls again, it is found as a new loop.
func (l *Loop) Release() { l.probes.slots.release(l.Key) }

// Dismiss gives up the slot, and has the thread ignored until it runs another program.
func (l *Loop) Dismiss() error {
	defer l.Release()
	owner := &l.slot.Owner
	return l.probes.objects.Maps[bpfMapDismissed].Put(bpfThreadKey{KernelTid: uint64(owner.KernelTid), Start: owner.ThreadStart}, uint8(1))
}
