package episode

import (
	"maps"
	"slices"
	"time"

	"github.com/loopscope/loopscope/instrument"
)

const (
	// Folds are sent every flushEvery while their quota allows, and at the latest when they
	// are longestFold old.
	flushEvery  = 5 * time.Second
	longestFold = time.Minute
	// A loop has folds for mostCulprits fingerprints at a time. Its further events lose their
	// stacks, and so are folded by their cause.
	mostCulprits = 4

	stormNote = "stacks are left out to bound a storm of events"
)

// fold stands for events of one loop and one fingerprint that were not sent by themselves.
type fold struct {
	loop    *loop
	since   time.Time
	longest instrument.Event
	count   int
	totalMS float64
	// own is the longest own part among them, which need not be that of the longest.
	own instrument.OwnPart
}

// fold adds a sealed event that has ended.
func (f *Feed) fold(l *loop, e instrument.Event) {
	l.folded = time.Now()
	own := e.OwnPart()
	if l.folds[e.Fingerprint] == nil && len(l.folds) >= mostCulprits {
		f.trim(&e, false)
		e.Seal(e.Time)
	}
	into := l.folds[e.Fingerprint]
	if into == nil {
		into = &fold{loop: l, since: time.Now(), longest: e, own: own}
		l.folds[e.Fingerprint] = into
	}
	into.count, into.totalMS = into.count+1, into.totalMS+e.DurationMS
	if e.DurationMS > into.longest.DurationMS {
		into.longest = e
	}
	if own.MS > into.own.MS {
		into.own = own
	}
	if f.flusher == nil {
		f.flusher = time.AfterFunc(flushEvery, f.flushDue)
	}
}

func (f *Feed) allLoops() []*loop { return slices.Collect(maps.Values(f.loops)) }

func always(*fold) bool { return true }

func (f *Feed) flushDue() {
	f.mu.Lock()
	defer f.mu.Unlock()
	due := func(waiting *fold) bool {
		return f.ofFolds.hasRoom() || time.Since(waiting.since) >= longestFold
	}
	if left := f.flush(due, f.allLoops()...); left > 0 {
		f.flusher.Reset(flushEvery)
	} else {
		f.flusher = nil
	}
}

// flush sends those of the loops' folds that are due, oldest first, and returns how many are left.
func (f *Feed) flush(due func(*fold) bool, loops ...*loop) (left int) {
	var folds []*fold
	for _, l := range loops {
		folds = slices.AppendSeq(folds, maps.Values(l.folds))
	}
	slices.SortFunc(folds, func(a, b *fold) int { return a.since.Compare(b.since) })
	for i, waiting := range folds {
		if !due(waiting) {
			return len(folds) - i
		}
		e := waiting.longest
		delete(waiting.loop.folds, e.Fingerprint)
		if waiting.count > 1 {
			e.Count, e.TotalMS = waiting.count, waiting.totalMS
		}
		if e.Type == instrument.Stall {
			e.Own = &waiting.own
		}
		f.send(e, &f.ofFolds)
	}
	return 0
}

// trim leaves out what makes an event large. With keepCulprit, its culprit, library and fingerprint stay.
func (f *Feed) trim(e *instrument.Event, keepCulprit bool) {
	before, culprit, library := size(e), instrument.Suspect(e.Stack), instrument.Library(e.Stack)
	stack := e.Stack
	e.Stack, e.Samples, e.Flight, e.Workers = nil, nil, nil, nil
	if !keepCulprit {
		e.Callback, e.Work, e.Command = "", "", ""
	} else if culprit != nil {
		e.Stack = []instrument.Frame{*culprit}
		if i := slices.IndexFunc(stack, func(f instrument.Frame) bool { return f.Package == library }); library != culprit.Package {
			e.Stack = []instrument.Frame{stack[i], *culprit}
		}
	}
	if size(e) < before {
		e.StackCut, e.StackNote = len(e.Stack) > 0, stormNote
		f.trimmed++
	}
}

// size returns about how many bytes an event takes as JSON.
func size(e *instrument.Event) int {
	const perEvent, perFrame, perIteration = 900, 80, 200
	n := perEvent + len(e.Target) + perIteration*len(e.Flight)
	add := func(stack []instrument.Frame) {
		for _, frame := range stack {
			n += perFrame + len(frame.Function) + len(frame.File) + len(frame.Module) + len(frame.BuildID) + len(frame.Package)
		}
	}
	add(e.Stack)
	for _, sample := range e.Samples {
		add(sample.Stack)
	}
	for _, worker := range e.Workers {
		add(worker.Stack)
	}
	return n
}
