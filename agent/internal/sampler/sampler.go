// Package sampler samples the stacks of busy loops for whoever follows a fault, within one budget
// for the whole agent, and turns the samples into a diagnosis.
package sampler

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/loopscope/loopscope/agent/internal/runtimes/facts"
	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/budget"
	"github.com/loopscope/loopscope/probes"
)

const (
	// Samples are FirstGap apart, and further as the stretch grows, up to lastGap.
	FirstGap = 10 * time.Millisecond
	lastGap  = time.Second
	// The gap is also at least namingShare times the work of naming a sample, which a deep stack makes long.
	namingShare = 60
	// finishPatience is how long a last report waits for a sample that is being named.
	finishPatience = time.Second

	// Sampling may use one part in cpuShare of a core. A sample is charged its CPU time within
	// these bounds: each disturbs its thread a little, and loading a table happens once.
	cpuShare                = 25
	leastCharge, mostCharge = 400 * time.Microsecond, 20 * time.Millisecond
	// sessionCharge is a rough price for the rest of the work of following one stretch.
	sessionCharge = 400 * time.Microsecond
	// The debt that a sample may find. The first ones of a stretch say the most, and a storm must
	// leave something for the loops outside it.
	furtherDebt, firstDebt, urgentDebt = 8 * time.Second, 16 * time.Second, 24 * time.Second
	// headroom is left for the first samples of the sessions that have been admitted.
	headroom = time.Second
	// The samples of a stretch that has lasted so long all count as first ones.
	longStretch = time.Second
)

var (
	errBudget = errors.New("the budget for sampling stacks is spent")
	errHung   = errors.New("an earlier sample still waits for the process's memory or files")
)

// Service takes samples. The zero value is ready, and safe for concurrent use.
type Service struct {
	budget  budget.Budget
	refused atomic.Uint64
	// observing holds the threads that are being sampled. A read that hangs keeps a thread of the
	// agent's, so none is sampled twice at once.
	observing sync.Map
}

// Refused returns how many samples the budget did not allow.
func (s *Service) Refused() uint64 { return s.refused.Load() }

// Admits reports whether there is room for a new session on a stretch of some length. There always is
// on a long one, so that a hang is followed whatever else goes on.
func (s *Service) Admits(urgent bool, length time.Duration) bool {
	return length >= longStretch || s.budget.Owed() < debtForFirst(urgent)-headroom
}

func debtForFirst(urgent bool) time.Duration {
	if urgent {
		return urgentDebt
	}
	return firstDebt
}

// Request says what to sample. Its functions are called from another goroutine.
type Request struct {
	Stacks Stacks
	TID    int
	// Urgent says that the loop has not asked for samples lately.
	Urgent bool
	// Steady asks for samples that stay FirstGap apart, whatever they cost.
	Steady bool
	// Stretch returns the busy stretch so far, or false if the thread is not in one that is wanted.
	Stretch func() (probes.Stretch, bool)
	// HasLeft reports whether a sample shows that the loop has stopped, and whether it tells at all.
	HasLeft func(*Observation) (left, known bool)
}

// Findings is what a session's samples say of whether the thread is inside its loop.
type Findings struct {
	// Tried says that a first sample has been taken, or has failed.
	Tried bool
	// Last is what the latest sample showed, and LastAt when it was taken.
	Last   facts.Place
	LastAt probes.Time
	// Outside counts the latest samples in a row that showed the loop to have stopped.
	Outside int
	// Inside is the stretch as it was when a sample last showed the loop running. It is zero if none has.
	Inside probes.Stretch
}

// Session samples one thread in the background. None of its methods but Finish waits for a sample.
type Session struct {
	// News has a value after each try at a sample.
	News chan struct{}
	// Stop ends the sampling.
	Stop context.CancelFunc

	service *Service
	request Request
	done    chan struct{}

	mu       sync.Mutex
	findings Findings
	evidence evidence
	ledger   ledger
}

// Start samples until ctx is done or the session is stopped.
func (s *Service) Start(ctx context.Context, request Request) *Session {
	session := &Session{News: make(chan struct{}, 1), service: s, request: request, done: make(chan struct{})}
	ctx, session.Stop = context.WithCancel(ctx)
	s.budget.Spend(cpuShare * sessionCharge)
	go session.run(ctx)
	return session
}

func (s *Session) run(ctx context.Context) {
	defer close(s.done)
	thread := s.request.Stacks.Thread(s.request.TID)
	defer thread.Close() //nolint:errcheck // only read

	var naming time.Duration // the least so far, since the first loads tables and any may be preempted
	for taken := 0; ctx.Err() == nil; {
		stretch, _ := s.request.Stretch()
		if !s.request.Steady && s.service.budget.Owed() >= s.allowedDebt(taken, stretch.Length()) {
			s.service.refused.Add(1)
			s.learn(Observation{}, stretch, errBudget)
		} else {
			took := s.sample(thread)
			if taken == 1 || took < naming {
				naming = took
			}
			taken++
		}
		select {
		case <-ctx.Done():
		case <-time.After(s.gap(stretch.Length(), naming)):
		}
	}
}

// gap returns how long to wait for the next sample of a stretch.
func (s *Session) gap(length, naming time.Duration) time.Duration {
	if s.request.Steady {
		return max(naming, FirstGap)
	}
	return min(max(length/20, namingShare*naming, FirstGap), lastGap)
}

func (s *Session) allowedDebt(taken int, length time.Duration) time.Duration {
	first := taken < 2 || s.Findings().Outside > 0
	switch {
	case first:
		return debtForFirst(s.request.Urgent)
	case length >= longStretch:
		return firstDebt
	}
	return furtherDebt
}

// sample takes one sample and charges for it. It returns how long the naming took.
func (s *Session) sample(thread Thread) (naming time.Duration) {
	var o Observation
	var stretch probes.Stretch
	err := errHung
	_, busy := s.service.observing.LoadOrStore(s.request.TID, nil)
	if !busy {
		cost := budget.CPU(func() {
			o, err = thread.Observe(func() bool {
				now, wanted := s.request.Stretch()
				if wanted {
					stretch = now
				}
				return wanted
			})
		})
		s.service.budget.Spend(cpuShare * min(max(cost, leastCharge), mostCharge))
		s.service.observing.Delete(s.request.TID)
	}
	s.learn(o, stretch, err)
	if err != nil {
		return 0
	}
	return time.Since(o.Taken)
}

func (s *Session) learn(o Observation, stretch probes.Stretch, err error) {
	stopped, known := s.request.HasLeft(&o)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		s.evidence.add(o)
		s.ledger.add(o.Work, o.Stack, ownClock(&stretch))
	} else if !errors.Is(err, unwind.ErrUnwanted) {
		s.evidence.failure = err
	}

	found := &s.findings
	if err == nil {
		found.LastAt = stretch.End
	}
	switch {
	case errors.Is(err, errBudget):
	case !known:
		found.Last, found.Outside = o.Place, 0
	case stopped:
		found.Last, found.Outside = o.Place, found.Outside+1
	default:
		found.Last, found.Outside, found.Inside = o.Place, 0, stretch
	}
	found.Tried = found.Tried || !errors.Is(err, errHung) // the earlier sample may yet return in time
	select {
	case s.News <- struct{}{}:
	default:
	}
}

// Findings returns what is known so far.
func (s *Session) Findings() Findings {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.findings
}

// Explain adds what the samples say to an event that holds the scheduler's account.
func (s *Session) Explain(e *instrument.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.evidence.explain(e)
	s.ledger.explain(e)
}

// Finish stops the sampling, and waits a while for the sample under way.
func (s *Session) Finish() {
	s.Stop()
	select {
	case <-s.done:
	case <-time.After(finishPatience):
	}
}
