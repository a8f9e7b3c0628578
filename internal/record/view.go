package record

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/filename"
)

// ErrNotReady reports a region that is still being made, or that another version of the loop has made.
var ErrNotReady = errors.New("the loop's region is unfinished, or of another version")

// Limits on what is taken from a report.
const (
	maxText     = 512
	maxFrames   = 256
	maxListed   = 64
	maxDuration = 365 * 24 * time.Hour
)

// View is the region of another process's loop. That process can write anything there at any
// moment, so a view copies before it parses, bounds all that it returns, and passes on no value
// outside the model's vocabulary. It is not safe for concurrent use.
type View struct {
	Reader
	// About has no more than the loop's Thread name, its PID as it sees it, and its Threshold.
	About About

	memory []byte
	layout *layout
	// shift is how far the process's CLOCK_MONOTONIC is ahead of ours.
	shift time.Duration
	// read counts the reports that have been read or lost.
	read uint64
}

func newView(memory []byte, shift time.Duration) (*View, error) {
	v := &View{memory: memory, layout: (*layout)(unsafe.Pointer(&memory[0])), shift: shift}
	var about About
	if v.layout.magic.Load() != magic || json.Unmarshal(take(v.layout.about[:]), &about) != nil {
		return nil, ErrNotReady
	}
	v.Counters = &v.layout.counters
	v.About.Thread, v.About.PID, v.About.Threshold = clip(about.Thread), about.PID, about.Threshold
	if v.About.Since = about.Since; about.Since.After(time.Now()) || time.Since(about.Since) > maxDuration {
		v.About.Since = time.Now()
	}
	published := v.layout.published.Load()
	v.read = published - min(published, eventSlots-1)
	return v, nil
}

// take copies the text in a slot.
func take(slot []byte) []byte { return bytes.Clone(slot[:max(bytes.IndexByte(slot, 0), 0)]) }

// Now reads the loop's clock.
func (v *View) Now() time.Duration { return monotonic() + v.shift - v.layout.zero }

// Closed reports whether the loop has been closed.
func (v *View) Closed() bool { return v.layout.closed.Load() != 0 }

// Pool returns the state of the process's thread pool, and when on the loop's clock that was seen.
func (v *View) Pool() (Gauges, time.Duration) {
	g := v.layout.pool
	return Gauges{max(g.Threads, 0), max(g.Busy, 0), max(g.Queued, 0), max(g.PeakQueued, 0)}, v.layout.poolAt
}

// Reports returns the reports that are new, without their identity, and counts those that were
// overwritten or made no sense. It stops once it has used up the allowance, which is in bytes.
func (v *View) Reports(allowance *int) (events []instrument.Event, lost uint64) {
	published := v.layout.published.Load()
	if behind := published - v.read; behind >= eventSlots {
		v.read, lost = published-(eventSlots-1), min(behind-(eventSlots-1), 1<<20)
	}
	for ; v.read != published && *allowance > 0; v.read++ {
		text := take(v.layout.events[v.read%eventSlots][:])
		*allowance -= len(text)
		overwritten := v.layout.published.Load()-v.read >= eventSlots
		var e instrument.Event
		if overwritten || json.Unmarshal(text, &e) != nil || !tame(&e) {
			lost++
		} else {
			events = append(events, e)
		}
	}
	return events, lost
}

// Close unmaps the region.
func (v *View) Close() error { return unix.Munmap(v.memory) }

var causes = []instrument.Cause{
	instrument.CauseCPU, instrument.CauseGC, instrument.CauseIO, instrument.CauseLock, instrument.CauseSleep,
	instrument.CauseChild, instrument.CausePreempted, instrument.CauseUnknown,
}

var jobKinds = []instrument.JobKind{"", instrument.JobWork, instrument.JobFS, instrument.JobDNS, instrument.JobRandom}

// tame cuts an event down to what a loop can say, and reports whether it is an event at all.
func tame(e *instrument.Event) bool {
	*e = instrument.Event{
		Type: e.Type, ID: clip(e.ID), State: e.State, Start: e.Start, DurationMS: e.DurationMS,
		Phase: e.Phase, Cause: e.Cause, Breakdown: e.Breakdown, Syscall: clip(e.Syscall), Target: clip(e.Target),
		Overload: e.Overload, ManyCallbacks: e.ManyCallbacks, Handle: clip(e.Handle), Callback: clip(e.Callback),
		Stack: tameStack(e.Stack), StackCut: e.StackCut || len(e.Stack) > maxFrames, StackNote: clip(e.StackNote),
		Samples: first(e.Samples, maxListed), Flight: first(e.Flight, FlightLength), TurnsPerSecond: min(max(e.TurnsPerSecond, 0), 1e9),
		Starvation: instrument.Starvation{
			Threads: max(e.Threads, 0), MaxQueued: max(e.MaxQueued, 0), MaxWaitMS: e.MaxWaitMS,
			HeldBy: e.HeldBy, Work: clip(e.Work), LookupsCapped: e.LookupsCapped, Workers: first(e.Workers, maxListed),
		},
	}
	maps.DeleteFunc(e.Breakdown, func(cause instrument.Cause, ms float64) bool {
		return !slices.Contains(causes, cause) || !plausible(ms)
	})
	for i, sample := range e.Samples {
		e.Samples[i] = instrument.Sample{Stack: tameStack(sample.Stack), Count: min(max(sample.Count, 1), 1<<20), MS: min(max(sample.MS, 0), instrument.Ms(maxDuration))}
	}
	for i, worker := range e.Workers {
		e.Workers[i] = instrument.Worker{Job: jobKinds[max(slices.Index(jobKinds, worker.Job), 0)]}
	}
	e.Flight = slices.DeleteFunc(e.Flight, func(turn instrument.Iteration) bool {
		return !recent(turn.Start) || !plausible(turn.WaitMS) || !plausible(slices.Collect(maps.Values(turn.PhasesMS))...)
	})

	kind := e.Type.Kind()
	known := kind.Type == e.Type && (kind.HasCause && slices.Contains(causes, e.Cause) || !kind.HasCause && e.Cause == "")
	return known && (e.State == instrument.Ongoing || e.State == instrument.Ended) && slices.Contains(jobKinds, e.HeldBy) &&
		plausible(e.DurationMS, e.MaxWaitMS) && recent(e.Start) && recent(e.Start.Add(e.Duration()))
}

func tameStack(stack []instrument.Frame) []instrument.Frame {
	stack = first(stack, maxFrames)
	for i, f := range stack {
		stack[i] = instrument.Frame{
			Function: cmp.Or(clip(f.Function), "?"), File: filename.Clean(f.File), Line: max(f.Line, 0), Package: clip(f.Package), User: f.User,
		}
	}
	return stack
}

func plausible(ms ...float64) bool {
	return !slices.ContainsFunc(ms, func(ms float64) bool { return ms < 0 || ms > instrument.Ms(maxDuration) })
}

// recent reports whether t is past, give or take a second, and not long past.
func recent(t time.Time) bool { return time.Until(t) < time.Second && time.Since(t) < maxDuration }

func first[T any](list []T, n int) []T {
	if len(list) > n {
		return slices.Clone(list[:n])
	}
	return list
}

func clip(text string) string {
	return strings.Clone(strings.ToValidUTF8(text[:min(len(text), maxText)], ""))
}
