package timeline

import (
	"encoding/binary"
	"iter"
	"math"
	"strconv"
	"time"

	"github.com/loopscope/loopscope/instrument"
)

// family is a set of measures that are charted together. Its number is stored, so new ones go last.
type family uint8

const (
	timeMS family = iota
	turns
	phaseMS
	spentMS
	blockedMS
	stretches
	timeouts
	endedBy
	reasons
	lagMS
	latenessMS
	poolJobs
	poolWaitMS
	familyCount
)

// families has each family's name in the API, and whether it is rolled up by keeping the
// maximum rather than by adding.
var families = [familyCount]struct {
	name string
	peak bool
}{
	timeMS: {name: "time_ms"}, turns: {name: "turns"}, phaseMS: {name: "phase_ms"}, spentMS: {name: "spent_ms"},
	blockedMS: {name: "blocked_ms"}, stretches: {name: "stretches"}, timeouts: {name: "timeouts"},
	endedBy: {name: "ended_by"}, reasons: {name: "reasons"},
	lagMS: {"lag_ms", true}, latenessMS: {"lateness_ms", true}, poolJobs: {"pool", true}, poolWaitMS: {"pool_wait_ms", true},
}

type measure struct {
	family family
	name   string
}

// measures holds what a loop did in some span of time. A sum of zero is left out.
type measures map[measure]float64

func (p measures) add(f family, name string, value float64) {
	if m := (measure{f, name}); families[f].peak {
		p[m] = max(p[m], value)
	} else if value > 0 {
		p[m] += value
	}
}

func (p measures) merge(other iter.Seq2[measure, float64]) {
	for m, value := range other {
		p.add(m.family, m.name, value)
	}
}

// Packed is what a loop did in some span of time, as a [History] stores it. Each measure takes
// a byte for its family, a byte for its name's length, its name, and a little-endian float32.
type Packed []byte

func (p measures) pack() Packed {
	size := 0
	for m := range p {
		size += 6 + len(m.name)
	}
	packed := make(Packed, 0, size)
	for m, value := range p {
		name := m.name[:min(len(m.name), math.MaxUint8)]
		packed = append(append(packed, byte(m.family), byte(len(name))), name...)
		packed = binary.LittleEndian.AppendUint32(packed, math.Float32bits(float32(value)))
	}
	return packed
}

// all yields each measure. It skips unknown families and values that JSON could not carry, and
// stops where the bytes fall short.
func (p Packed) all() iter.Seq2[measure, float64] {
	return func(yield func(measure, float64) bool) {
		text := string(p) // the names share this one copy
		for at := 0; at+2 <= len(p); {
			f, end := family(p[at]), at+2+int(p[at+1])
			if end+4 > len(p) {
				return
			}
			value := float64(math.Float32frombits(binary.LittleEndian.Uint32(p[end:])))
			name, usable := text[at+2:end], f < familyCount && value >= 0 && value <= math.MaxFloat32
			at = end + 4
			if usable && !yield(measure{f, name}, value) {
				return
			}
		}
	}
}

// MergePacked rolls two spans into one: sums are added, and of peaks the higher survives.
func MergePacked(a, b Packed) Packed {
	if len(a) == 0 {
		return b
	}
	p := measures{}
	p.merge(a.all())
	p.merge(b.all())
	return p.pack()
}

// Between returns what a loop did from one snapshot to a later one.
func Between(then, now *instrument.Snapshot) Packed {
	p := measures{}
	p.observe(then, now)
	return p.pack()
}

// bands names the row of the heat map that each bucket belongs to, by its upper bound in
// milliseconds. A band is one doubling, and the lowest holds all below 16 µs.
var bands = func() (names [instrument.Buckets]string) {
	const perBand, lowest = 1 << instrument.Scale, 4
	for i := range names {
		top := min(max((i+perBand-1)/perBand, lowest)*perBand, instrument.Buckets-2)
		names[i] = strconv.FormatFloat(instrument.Ms(instrument.UpperBound(top)), 'g', 3, 64)
	}
	return names
}()

// observe adds what a loop did from one snapshot to a later one.
func (p measures) observe(then, now *instrument.Snapshot) {
	p.add(turns, "iterations", grew(then.Iterations, now.Iterations))
	p.add(turns, "events", grew(then.Events, now.Events))
	if now.SharedPoller {
		p.add(timeMS, "shared", instrument.Ms(now.Time.Sub(then.Time)))
		return
	}
	p.add(timeMS, "busy", instrument.Ms(now.Busy-then.Busy))
	p.add(timeMS, "wait", instrument.Ms(now.Wait-then.Wait))
	p.observePool(then.Pool, now.Pool)
	if now.Busy == then.Busy && now.Iterations == then.Iterations {
		p.add(lagMS, "p99", 0)
		p.add(lagMS, "max", 0)
		return
	}

	lag := now.LagSince(then)
	p.add(lagMS, "p99", instrument.Ms(lag.Quantile(0.99)))
	p.add(lagMS, "max", instrument.Ms(lag.Max))
	for i, count := range &now.Stretches.Counts {
		if before := then.Stretches.Counts[i]; count > before {
			p.add(stretches, bands[i], float64(count-before))
		}
	}
	for cause, d := range now.Spent {
		p.add(spentMS, string(cause), instrument.Ms(d-then.Spent[cause]))
	}
	for syscall, d := range now.Blocked {
		p.add(blockedMS, syscall, instrument.Ms(d-then.Blocked[syscall]))
	}
	for phase, stats := range now.Phases {
		if stats == nil {
			continue
		}
		spent := stats.Durations.Sum
		if before := then.Phases[phase]; before != nil {
			spent -= before.Durations.Sum
		}
		p.add(phaseMS, instrument.Phase(phase).String(), instrument.Ms(spent))
	}
	p.observePoll(&then.Poll, &now.Poll)
	p.addLongest(latenessMS, "timers", then.TimerLateness, now.TimerLateness)
}

func (p measures) observePoll(then, now *instrument.PollStats) {
	p.add(timeouts, "zero", grew(then.Zero, now.Zero))
	p.add(timeouts, "finite", grew(then.Finite, now.Finite))
	p.add(timeouts, "infinite", grew(then.Infinite, now.Infinite))
	p.add(endedBy, "event", grew(then.ByEvent, now.ByEvent))
	p.add(endedBy, "timeout", grew(then.ByTimeout, now.ByTimeout))
	p.add(endedBy, "signal", grew(then.BySignal, now.BySignal))
	for reason, count := range now.Reasons {
		p.add(reasons, reason, grew(then.Reasons[reason], count))
	}
	p.addLongest(latenessMS, "poll", &then.Lateness, &now.Lateness)
}

func (p measures) observePool(then, now *instrument.Pool) {
	if now == nil {
		return
	}
	if then == nil {
		then = new(instrument.Pool)
	}
	p.add(poolJobs, "busy", float64(now.Busy))
	if now.DepthKnown {
		p.add(poolJobs, "queued", float64(now.Queued))
		if now.PeakQueued > then.PeakQueued { // a record set between two readings
			p.add(poolJobs, "queued", float64(now.PeakQueued))
		}
	}
	for kind, job := range now.Jobs {
		var before *instrument.Histogram
		if stats := then.Jobs[kind]; stats != nil {
			before = &stats.Queued
		}
		p.addLongest(poolWaitMS, string(kind), before, &job.Queued)
	}
}

func grew(then, now uint64) float64 { return float64(now - min(then, now)) }

// addLongest adds the longest duration that was recorded between two copies of a histogram, if
// there was one. Either copy may be nil.
func (p measures) addLongest(f family, name string, then, now *instrument.Histogram) {
	if now == nil || (then != nil && then.Sum == now.Sum) {
		return
	}
	recorded := *now
	if then != nil {
		recorded.Subtract(then)
	}
	if recorded.Max > 0 {
		p.add(f, name, instrument.Ms(recorded.Max))
	}
}

// bin returns p as the bin of a step that holds the time at.
func (p measures) bin(loop string, step time.Duration, at time.Time) Bin {
	return Bin{loop, step, at.Truncate(step), p.pack()}
}
