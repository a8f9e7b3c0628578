package sampler

import (
	"maps"
	"time"

	"github.com/loopscope/loopscope/agent/internal/runtimes/facts"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/probes"
)

const (
	// edge is the most that a sample of the program's own work stands for on a side where no other
	// such sample is next to it.
	edge = 15 * time.Millisecond
	// mostLines bounds the lines that a spell tells apart.
	mostLines = 64
)

// ledger finds the part of a stall that the program answers for: its longest spell of own work.
//
// A test runner goes from test to test without a turn of the loop, so each test is a spell of its
// own. A load within a spell is left out of it, and does not end it.
//
// Its clock stands still while the thread is preempted, throttled or stopped. The zero value is ready.
type ledger struct {
	// clock is that of the latest sample, and chore what that showed.
	clock   time.Duration
	chore   string
	sampled bool
	// chores has the time that each took.
	chores map[string]time.Duration

	current, longest spell
	// divided says that more than one spell has been seen.
	divided bool
}

// spell is a run of the program's own work.
type spell struct {
	test instrument.Frame
	// length includes loose: the latest time in a row with none of the user's code in sight. That is
	// taken for a part of a chore that follows, since a loader's or a runner's callbacks look the same.
	length, loose time.Duration
	lines         map[instrument.Frame]time.Duration
}

// ownClock returns how much of a stretch its thread was not kept from running.
func ownClock(s *probes.Stretch) time.Duration {
	clock := s.Length()
	for cause, spent := range s.Spent {
		if cause.Imposed() {
			clock -= spent
		}
	}
	return clock
}

// add takes a sample, with the [ownClock] of its moment.
func (l *ledger) add(work facts.Work, stack []instrument.Frame, clock time.Duration) {
	gap := max(clock-l.clock, 0)
	own := gap
	switch wasOwn, isOwn := l.sampled && l.chore == "", work.Chore == ""; {
	case wasOwn != isOwn:
		own = min(gap/2, edge)
	case !isOwn:
		own = 0
	}
	l.clock, l.chore, l.sampled = max(clock, l.clock), work.Chore, true

	if work.Chore == "" {
		l.addOwn(work, stack, own)
		return
	}
	if l.chores == nil {
		l.chores = map[string]time.Duration{}
	}
	l.chores[work.Chore] += gap - own
	l.current.length += own
	if l.current.loose > 0 {
		l.keepLongest()
		l.current.length, l.current.loose = l.current.length-l.current.loose-own, 0
	}
	if work.Chore == instrument.TestRunnerWork && !work.InUserCode {
		l.endSpell()
	}
}

func (l *ledger) addOwn(work facts.Work, stack []instrument.Frame, length time.Duration) {
	var none instrument.Frame
	if work.Test != none {
		if l.current.test != none && l.current.test != work.Test {
			l.endSpell()
			length = min(length/2, edge)
		}
		l.current.test = work.Test
	}
	s := &l.current
	s.length, s.loose = s.length+length, s.loose+length
	if work.InUserCode {
		s.loose = 0
	}
	if s.lines == nil {
		s.lines = map[instrument.Frame]time.Duration{}
	}
	if line := instrument.Suspect(stack); line != nil && (len(s.lines) < mostLines || s.lines[*line] > 0) {
		s.lines[*line] += length
	}
}

func (l *ledger) keepLongest() {
	if l.current.length > l.longest.length {
		l.longest = l.current
		l.longest.lines = maps.Clone(l.current.lines)
	}
}

func (l *ledger) endSpell() {
	l.keepLongest()
	l.current, l.divided = spell{}, true
}

// explain sets an event's Own, unless the samples showed nothing but one spell.
func (l *ledger) explain(e *instrument.Event) {
	if len(l.chores) == 0 && !l.divided {
		return
	}
	longest := l.current
	if l.longest.length > longest.length {
		longest = l.longest
	}
	// What was imposed is the excuse if it is most of the stall. With no chore either, it was many tests.
	own := instrument.OwnPart{MS: instrument.Ms(longest.length), Excuse: instrument.TestRunnerWork}
	byScheduler := e.OwnPart()
	chore, took := heaviest(l.chores)
	if imposed := e.Duration() - byScheduler.Duration(); byScheduler.Excuse != "" && imposed > byScheduler.Duration() {
		own.Excuse = byScheduler.Excuse
	} else if took > 0 {
		own.Excuse = chore
	}
	if line, took := heaviest(longest.lines); took > 0 {
		own.Culprit = &line
	}
	e.Own = &own
}

func heaviest[K comparable](times map[K]time.Duration) (key K, most time.Duration) {
	for k, took := range times {
		if took > most {
			key, most = k, took
		}
	}
	return key, most
}
