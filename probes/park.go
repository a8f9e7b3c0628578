package probes

import (
	"sync/atomic"
	"time"
)

// ParkMark tells one call's sleeps on a futex from all others: they have this return address so
// many bytes above the stack pointer. The zero value marks none.
type ParkMark struct{ ReturnAddress, Offset uint64 }

// AddressMask takes arm64's signature off a return address.
const AddressMask = 1<<48 - 1

// Park has the thread's sleeps with the mark count as waiting, like those in its poller. That holds
// for the one under way too if it began at since.
func (l *Loop) Park(mark ParkMark, since Time) {
	atomic.StoreUint64(&l.slot.Park.Offset, mark.Offset)
	atomic.StoreUint64(&l.slot.Park.ReturnAddress, mark.ReturnAddress)
	atomic.StoreUint64(&l.slot.Park.First, uint64(since))
}

// Unpark undoes [Loop.Park]. If the park that began at since goes on, it is a busy stretch from the time at.
func (l *Loop) Unpark(since, at Time) {
	atomic.StoreUint64(&l.slot.Park.ReturnAddress, 0)
	atomic.StoreUint64(&l.slot.Park.OverdueAt, uint64(at))
	atomic.StoreUint64(&l.slot.Park.Overdue, uint64(since))
}

// moment is where a thread is and since when, with the start of its open stretch or zero.
type moment struct {
	place            bpfPlace
	since, busySince Time
	// asleepSince is when its sleep in a syscall began, or zero.
	asleepSince Time
	// busy and waited have ended, but the probes will add them up only when the thread wakes.
	busy, waited time.Duration
}

// moment reads where the thread is, as settle_park in the probes will book it.
func (l *Loop) moment() moment {
	pulse, park := &l.slot.Pulse, &l.slot.Park
	m := moment{busySince: Time(atomic.LoadUint64(&pulse.BusySince))}
	m.place, m.since = bpfPlace(atomic.LoadUint32(&pulse.Place)), Time(atomic.LoadUint64(&pulse.Since))
	if m.place == bpfPlaceBLOCKED || m.place == bpfPlaceWAITING {
		m.asleepSince = m.since
	}
	if m.place == bpfPlaceBLOCKED && m.busySince != 0 && m.since == Time(atomic.LoadUint64(&park.First)) {
		m.place, m.busySince, m.busy = bpfPlaceWAITING, 0, m.since.Sub(m.busySince)
	}
	if m.place == bpfPlaceWAITING && m.since == Time(atomic.LoadUint64(&park.Overdue)) {
		at := Time(atomic.LoadUint64(&park.OverdueAt))
		m.place, m.since, m.busySince, m.waited = bpfPlaceBLOCKED, at, at, at.Sub(m.since)
	}
	return m
}

func (l *Loop) isParked(m moment) bool {
	return m.place == bpfPlaceWAITING && !l.slot.Polling && atomic.LoadUint64(&l.slot.Park.ReturnAddress) != 0
}
