package agent

import (
	"io"
	"time"

	"github.com/loopscope/loopscope/agent/internal/libuv"
	"github.com/loopscope/loopscope/agent/internal/proc"
	"github.com/loopscope/loopscope/agent/internal/runtimes"
	"github.com/loopscope/loopscope/agent/internal/sampler"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/probes"
)

// system is all that the agent touches outside itself. live.go has the real one.
type system struct {
	clock  clock
	kernel kernel
	host   host
}

// clock is the one by which the probes tell the time.
type clock interface {
	Now() probes.Time
	Wall(probes.Time) time.Time
}

// kernel is the attached probes. Its methods are those of [probes.Probes], and only Next, Scan and
// CountTransfers may block.
type kernel interface {
	Next() (probes.Notice, error)
	Drain() error
	Scan(probes.Orders) ([]int, error)
	CountTransfers() (io.Closer, error)
	Drops() (loops, notices uint64)
	// Loop reports false if the loop has been released.
	Loop(probes.Key) (kernelLoop, bool)
	Taken() []kernelLoop
	// Tick does what is due several times a second. Stop reports what is open, and Close detaches.
	Tick(probes.Time) error
	Stop()
	Close() error
}

// kernelLoop is a loop as the probes have it.
type kernelLoop struct {
	probes.Owner
	slot
}

// slot has the methods of [probes.Loop]. None blocks.
type slot interface {
	Pulse(now probes.Time) probes.Pulse
	OpenStretch(start, now probes.Time) (probes.Stretch, bool)
	Fill(s *instrument.Snapshot, pulse *probes.Pulse, now probes.Time)
	Stop(start, at probes.Time)
	Park(mark probes.ParkMark, since probes.Time)
	Unpark(since, at probes.Time)
	BeforeReentry(start probes.Time) (probes.Stretch, bool)
	JudgeReentry(start probes.Time, inCallback bool)
	IgnoreReentries()
	Held() bool
	Release()
	Dismiss() error
	Share(poller uint64) (pollCounts, error)
	// JoinLibuv has the loop's phases and pool followed, if it turns out to be libuv's.
	JoinLibuv(instrument.Identity, *runtimes.Process, sampler.Stacks) *libuv.Loop
}

// pollCounts has the methods of [probes.SharedPoller].
type pollCounts interface {
	Fill(*instrument.Snapshot) error
	io.Closer
}

// host is the processes of this PID namespace.
type host interface {
	Process(proc.Process) hostProcess
	// StopReading makes all work on processes' files end soon, and Close releases what is kept of them.
	StopReading()
	io.Closer
}

// hostProcess has the methods of [proc.Process]. All but Stacks and ThreadNames may block for as long as the
// process hangs, so none is called under the agent's lock.
type hostProcess interface {
	Name() string
	Running(executable string) bool
	Forked() bool
	Threads() []int
	ThreadNames() []string
	Exiting(tid int) bool
	Pollers() []int
	PollerInUse(fd int) bool
	PollerClosed(tid, fd int) bool
	Backlog(tid, poller int, loop *libuv.Loop) backlog
	Identify(name string) *runtimes.Process
	PollsByHand(who *runtimes.Process, poller int) bool
	Stacks(*runtimes.Process) sampler.Stacks
}
