package probes

import "sync/atomic"

// reentered returns [Pulse.Reentered].
func (l *Loop) reentered() Time {
	start := atomic.LoadUint64(&l.slot.Pulse.Reentered)
	if start == atomic.LoadUint64(&l.slot.InTurns) {
		return 0
	}
	return Time(start)
}

func (l *Loop) isInCallback(reentered Time) bool {
	return reentered != 0 && uint64(reentered) == atomic.LoadUint64(&l.slot.InCallback)
}

// JudgeReentry says who made the deeper polls of the stretch that began at start. If a callback did,
// the stretch goes on until the loop itself polls again. If not, it ended at the first of them.
func (l *Loop) JudgeReentry(start Time, inCallback bool) {
	switch {
	case start != l.reentered():
	case inCallback:
		atomic.StoreUint64(&l.slot.InCallback, uint64(start))
	default:
		atomic.StoreUint64(&l.slot.InTurns, uint64(start))
		atomic.StoreUint64(&l.slot.InCallback, 0)
	}
}

// IgnoreReentries has every poll count as a turn from now on, whatever its depth.
func (l *Loop) IgnoreReentries() { atomic.StoreUint32(&l.slot.OnlyTurns, 1) }

// BeforeReentry returns the stretch that began at start, up to its first poll from deeper in the
// stack. It reports false unless that stretch is [Pulse.Reentered].
func (l *Loop) BeforeReentry(start Time) (Stretch, bool) {
	if start != l.reentered() {
		return Stretch{}, false
	}
	reentry := &l.slot.Reentry
	stretch := Stretch{Start: start, End: Time(reentry.FirstPoll), BeforeAttach: reentry.BeforeAttach != 0}
	stretch.Usage = offCPU(reentry.UntilFirstPoll).usage(stretch.Length(), &l.slot.Syscalls)
	return stretch, start == l.reentered()
}

func (l *Loop) reenteredStretch(start, now Time) Stretch {
	stretch := Stretch{Start: start, End: now, BeforeAttach: l.slot.Reentry.BeforeAttach != 0}
	off := l.totalInCallback(now)
	off.subtract((*offCPU)(&l.slot.Reentry.Total))
	stretch.Usage = off.usage(stretch.Length(), &l.slot.Syscalls)
	return stretch
}

// totalInCallback returns all the loop's busy time off the CPU, if the waits of its reentry are a callback's.
func (l *Loop) totalInCallback(now Time) offCPU {
	off, waited := offCPU(l.slot.Total), atomic.LoadUint64(&l.slot.Pulse.Waited)
	off.add(new(l.openOffCPU(now)))
	waited -= min(l.slot.Reentry.Waited, waited)
	if bpfPlace(atomic.LoadUint32(&l.slot.Pulse.Place)) == bpfPlaceWAITING {
		waited += uint64(max(now.Sub(Time(atomic.LoadUint64(&l.slot.Pulse.Since))), 0))
	}
	off.In[bpfPlaceBLOCKED] += waited
	off.Blocked[int(l.slot.PollSyscall)%len(off.Blocked)] += waited
	return off
}
