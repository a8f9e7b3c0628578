package instrument

import (
	"encoding/json"
	"time"
)

// Summary is a snapshot as JSON shows it: the "loop" line of a report, and a row of the API.
type Summary struct {
	Type string    `json:"type"`
	Time time.Time `json:"time"`
	// Start is when measuring began.
	Start time.Time `json:"start"`
	Identity
	Liveness     Liveness `json:"liveness"`
	SharedPoller bool     `json:"shared_poller,omitempty"`
	Quiet        bool     `json:"quiet,omitempty"`

	Iterations      uint64   `json:"iterations"`
	EventsPerWakeup float64  `json:"events_per_wakeup,omitempty"`
	Utilization     *float64 `json:"utilization,omitempty"`

	Stretches *Spread            `json:"stretches,omitempty"`
	Lag       *Quantiles         `json:"lag,omitempty"`
	Poll      *PollSummary       `json:"poll,omitempty"`
	Spent     map[Cause]float64  `json:"breakdown_ms,omitempty"`
	Blocked   map[string]float64 `json:"blocked_ms,omitempty"`
	Stalls    map[Cause]uint64   `json:"stalls,omitempty"`

	Phase         Phase                  `json:"phase,omitzero"`
	Phases        map[Phase]PhaseSummary `json:"phases,omitempty"`
	PhaseShare    float64                `json:"phase_share,omitempty"`
	PhaseNote     string                 `json:"phase_note,omitempty"`
	TimerLateness *Spread                `json:"timer_lateness,omitempty"`
	Handles       map[string]int         `json:"handles,omitempty"`
	Requests      map[string]int         `json:"requests,omitempty"`
	Pool          *PoolSummary           `json:"pool,omitempty"`
}

// Quantiles are three points of a histogram.
type Quantiles struct {
	P50MS float64 `json:"p50_ms"`
	P99MS float64 `json:"p99_ms"`
	MaxMS float64 `json:"max_ms"`
}

// Spread sums up a histogram. Count and TotalMS are zero where only the quantiles are known.
type Spread struct {
	Count   uint64  `json:"count"`
	TotalMS float64 `json:"total_ms"`
	Quantiles
}

// PhaseSummary sums up [PhaseStats].
type PhaseSummary struct {
	Spread
	Callbacks uint64 `json:"callbacks,omitempty"`
	Estimated bool   `json:"estimated,omitempty"`
}

// PollSummary sums up [PollStats].
type PollSummary struct {
	Zero      uint64            `json:"zero"`
	Finite    uint64            `json:"finite"`
	Infinite  uint64            `json:"infinite"`
	ByEvent   uint64            `json:"ended_by_event"`
	ByTimeout uint64            `json:"ended_by_timeout"`
	BySignal  uint64            `json:"ended_by_signal"`
	Asked     *Spread           `json:"asked,omitempty"`
	Lateness  *Spread           `json:"lateness,omitempty"`
	Reasons   map[string]uint64 `json:"reasons,omitempty"`
}

// PoolSummary sums up a [Pool].
type PoolSummary struct {
	Threads    int                    `json:"threads"`
	Busy       int                    `json:"busy"`
	Queued     *int                   `json:"queued,omitempty"`
	PeakQueued *int                   `json:"peak_queued,omitempty"`
	Jobs       map[JobKind]JobSummary `json:"jobs,omitempty"`
	Work       map[string]uint64      `json:"work,omitempty"`
	Share      float64                `json:"share,omitempty"`
	Note       string                 `json:"note,omitempty"`
}

// JobSummary sums up [JobStats].
type JobSummary struct {
	Queued   *Spread `json:"queued,omitempty"`
	Running  *Spread `json:"running,omitempty"`
	Delivery *Spread `json:"delivery,omitempty"`
}

// MarshalJSON leaves out the counts and totals that are not known.
func (j JobSummary) MarshalJSON() ([]byte, error) {
	known := map[string]any{}
	for name, spread := range map[string]*Spread{"queued": j.Queued, "running": j.Running, "delivery": j.Delivery} {
		switch {
		case spread == nil:
		case spread.Count == 0:
			known[name] = spread.Quantiles
		default:
			known[name] = spread
		}
	}
	return json.Marshal(known)
}

// Quantiles returns the histogram's median, 99th percentile and maximum.
func (h *Histogram) Quantiles() Quantiles {
	return Quantiles{Ms(h.Quantile(0.5)), Ms(h.Quantile(0.99)), Ms(h.Max)}
}

// Spread sums up the histogram. It returns nil for one that is nil or empty.
func (h *Histogram) Spread() *Spread {
	if h == nil || h.Count() == 0 {
		return nil
	}
	return &Spread{h.Count(), Ms(h.Sum), h.Quantiles()}
}

// Summary sums up the snapshot.
func (s *Snapshot) Summary() Summary {
	sum := Summary{
		Type: "loop", Time: s.Time, Start: s.Since, Identity: s.Identity,
		Liveness: s.Liveness, SharedPoller: s.SharedPoller, Quiet: s.Quiet, Iterations: s.Iterations,
	}
	if s.Wakeups > 0 {
		sum.EventsPerWakeup = float64(s.Events) / float64(s.Wakeups)
	}
	if s.SharedPoller {
		return sum
	}

	lag, p := s.Lag(), &s.Poll
	sum.Utilization, sum.Stretches, sum.Lag = new(s.Utilization()), s.Stretches.Spread(), new(lag.Quantiles())
	sum.Poll = &PollSummary{
		p.Zero, p.Finite, p.Infinite, p.ByEvent, p.ByTimeout, p.BySignal, p.Asked.Spread(), p.Lateness.Spread(), p.Reasons,
	}
	sum.Spent, sum.Blocked, sum.Stalls = InMs(s.Spent), InMs(s.Blocked), s.Stalls
	sum.Phase, sum.Phases, sum.PhaseShare, sum.PhaseNote = s.Phase, s.phaseSummaries(), s.PhaseShare, s.PhaseNote
	sum.TimerLateness, sum.Handles, sum.Requests = s.TimerLateness.Spread(), s.Handles, s.Requests
	sum.Pool = s.Pool.summary()
	return sum
}

func (s *Snapshot) phaseSummaries() map[Phase]PhaseSummary {
	phases := map[Phase]PhaseSummary{}
	for phase, stats := range s.Phases {
		if stats == nil {
			continue
		}
		sum := PhaseSummary{Callbacks: stats.Callbacks, Estimated: s.PhaseShare < 1}
		if spread := stats.Durations.Spread(); spread != nil {
			sum.Spread = *spread
		}
		phases[Phase(phase)] = sum
	}
	return phases
}

func (p *Pool) summary() *PoolSummary {
	if p == nil {
		return nil
	}
	sum := &PoolSummary{
		Threads: p.Threads, Busy: p.Busy, Jobs: map[JobKind]JobSummary{}, Work: p.Work, Share: p.Share, Note: p.Note,
	}
	if p.DepthKnown {
		sum.Queued, sum.PeakQueued = new(p.Queued), new(p.PeakQueued)
	}
	for kind, job := range p.Jobs {
		sum.Jobs[kind] = JobSummary{p.spread(&job.Queued), p.spread(&job.Running), p.spread(job.Delivery)}
	}
	return sum
}

func (p *Pool) spread(h *Histogram) *Spread {
	spread := h.Spread()
	if spread != nil && p.Uncounted {
		return &Spread{Quantiles: spread.Quantiles}
	}
	return spread
}

// InMs returns the durations in milliseconds. It returns nil if there are none.
func InMs[K comparable](durations map[K]time.Duration) map[K]float64 {
	if len(durations) == 0 {
		return nil
	}
	ms := make(map[K]float64, len(durations))
	for key, d := range durations {
		ms[key] = Ms(d)
	}
	return ms
}
