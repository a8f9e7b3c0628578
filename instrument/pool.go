package instrument

import "time"

// JobKind is a kind of thread-pool job.
type JobKind string

// The kinds of job that libuv's pool runs.
const (
	JobFS     JobKind = "fs"
	JobDNS    JobKind = "dns"
	JobWork   JobKind = "work"
	JobRandom JobKind = "random"
)

// Pool is the state of a thread pool.
type Pool struct {
	Threads, Busy int
	// Queued and PeakQueued are the queue's depth now and at its deepest. They mean nothing
	// unless DepthKnown.
	Queued, PeakQueued int
	DepthKnown         bool
	// Jobs has the kinds of job that were timed.
	Jobs map[JobKind]*JobStats
	// Work counts user work by what it is, such as pbkdf2, where symbols tell.
	Work map[string]uint64
	// Share is the share of the time during which jobs were timed. Below 1, Jobs and Work
	// are estimates, already scaled up.
	Share float64
	// Uncounted says that too many jobs ran untimed for their number to be estimated. Only the
	// quantiles of Jobs then mean anything, and Work is empty.
	Uncounted bool
	// Note says what could not be measured, and why.
	Note string
}

// JobStats holds the time that finished jobs of one kind spent in each state.
type JobStats struct {
	Queued, Running Histogram
	// Delivery is the wait for the loop to run the job's callback, where it is measured.
	Delivery *Histogram
}

// Starvation is the part of an event that only a starved pool has.
type Starvation struct {
	Threads   int     `json:"threads,omitempty"`
	MaxQueued int     `json:"max_queued,omitempty"`
	MaxWaitMS float64 `json:"max_wait_ms,omitempty"`
	// HeldBy is the kind of job that holds most threads, and Work what that job is.
	HeldBy JobKind `json:"held_by,omitempty"`
	Work   string  `json:"work,omitempty"`
	// LookupsCapped says that lookups wait although threads are free.
	LookupsCapped bool     `json:"lookups_capped,omitempty"`
	Workers       []Worker `json:"workers,omitempty"`
}

// Worker says what one thread of a starved pool is doing.
type Worker struct {
	TID     int     `json:"tid,omitempty"`
	Job     JobKind `json:"job,omitempty"`
	Syscall string  `json:"syscall,omitempty"`
	Target  string  `json:"target,omitempty"`
	Stack   []Frame `json:"stack,omitempty"`
}

// Starved reports whether a job that has been queued for so long starves its pool.
func Starved(queued, threshold time.Duration) bool { return queued > threshold }
