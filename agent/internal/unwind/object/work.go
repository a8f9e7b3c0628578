package object

import (
	"errors"
	"os"
	"time"

	"golang.org/x/time/rate"
)

// Work is counted in steps, not timed, so that a busy machine gives the same answers as an idle
// one. A step is about the decoding of one byte, which takes up to ten nanoseconds.
const (
	// maxJobSteps bounds the work on one table or one address.
	maxJobSteps = 128 << 20
	// A process may cause burstSteps at once, and stepsPerSecond in the long run.
	burstSteps     = 512 << 20
	stepsPerSecond = 4 << 20
)

// stepsToRead is the cost of a system call that copies so many bytes.
func stepsToRead(bytes int) int { return 128 + bytes/16 }

var (
	// ErrAllowance says that a table was not loaded now, and may be later.
	ErrAllowance = errors.New("the process's files have used up their share of the agent's time")
	errLongJob   = errors.New("a table takes over 128 million steps to read")
)

// Allowance bounds the work on the files of one process. Once it is overdrawn, nothing more is
// loaded for the process until it has grown back.
type Allowance struct {
	steps    *rate.Limiter
	jobSteps int
}

// NewAllowance returns a full allowance.
func NewAllowance() *Allowance {
	return &Allowance{steps: rate.NewLimiter(stepsPerSecond, burstSteps), jobSteps: maxJobSteps}
}

func (a *Allowance) charge(steps int) { a.steps.ReserveN(time.Now(), steps) }

// Err returns [ErrAllowance] while the allowance is overdrawn.
func (a *Allowance) Err() error {
	if a.steps.Tokens() < 0 {
		return ErrAllowance
	}
	return nil
}

// job is the work on one table or one address of a file. Its reads fail once it has taken too many steps.
type job struct {
	file  *File
	steps int
}

// Spend pays for work other than the job's reads, and says if the job must end.
func (j *job) Spend(steps int) error {
	j.file.allowance.charge(steps)
	j.steps += steps
	return j.err()
}

func (j *job) err() error {
	if j.file.closed.Load() || j.file.cache.stopped.Load() {
		j.file.mishaps.Add(1)
		return os.ErrClosed
	}
	if j.steps > j.file.allowance.jobSteps {
		return errLongJob
	}
	return nil
}

// ReadAt reads by offset in the file.
func (j *job) ReadAt(p []byte, offset int64) (int, error) {
	j.steps += stepsToRead(len(p))
	if err := j.err(); err != nil {
		return 0, err
	}
	return j.file.ReadAt(p, offset)
}
