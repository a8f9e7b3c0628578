package agent

import (
	"time"

	"github.com/loopscope/loopscope/agent/internal/libuv"
	"github.com/loopscope/loopscope/agent/internal/libuv/decode"
	"github.com/loopscope/loopscope/agent/internal/proc"
	"github.com/loopscope/loopscope/agent/internal/runtimes"
	"github.com/loopscope/loopscope/agent/internal/sampler"
	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/internal/episode"
	"github.com/loopscope/loopscope/probes"
)

// liveSystem is the real kernel and host. Starved pools are reported to the feed.
func liveSystem(attached *probes.Probes, options *Options, feed *episode.Feed) system {
	watcher := libuv.New(libuv.Options{Probes: attached, Threshold: options.Threshold, Feed: feed, PerfEvents: options.PerfUprobes})
	return system{liveClock{}, liveKernel{attached, watcher}, liveHost{runtimes.NewUnwinder()}}
}

type liveClock struct{}

func (liveClock) Now() probes.Time             { return probes.Now() }
func (liveClock) Wall(t probes.Time) time.Time { return t.Wall() }

type liveKernel struct {
	*probes.Probes
	libuv *libuv.Watcher
}

func (k liveKernel) Loop(key probes.Key) (kernelLoop, bool) {
	loop := k.Probes.Loop(key)
	return kernelLoop{loop.Owner, liveSlot{loop, k.libuv}}, loop.Held()
}

func (k liveKernel) Taken() (loops []kernelLoop) {
	for _, loop := range k.Probes.Taken() {
		loops = append(loops, kernelLoop{loop.Owner, liveSlot{loop, k.libuv}})
	}
	return loops
}

func (k liveKernel) Tick(now probes.Time) error {
	k.libuv.Tick(now)
	return k.Recycle()
}

func (k liveKernel) Stop()        { k.libuv.Stop() }
func (k liveKernel) Close() error { return k.libuv.Close(k.Probes.Close) }

type liveSlot struct {
	*probes.Loop
	libuv *libuv.Watcher
}

func (s liveSlot) Share(poller uint64) (pollCounts, error) { return s.Loop.Share(poller) }

func (s liveSlot) JoinLibuv(id instrument.Identity, who *runtimes.Process, stacks sampler.Stacks) *libuv.Loop {
	embedder, _ := who.Runtime.(decode.Embedder)
	return s.libuv.Join(s.Loop, id, stacks.(sampler.Live).Process, embedder)
}

type liveHost struct{ *unwind.Unwinder }

func (h liveHost) Process(p proc.Process) hostProcess { return liveProcess{p, h.Unwinder} }

type liveProcess struct {
	proc.Process
	unwinder *unwind.Unwinder
}

func (p liveProcess) Identify(name string) *runtimes.Process {
	return runtimes.Identify(p.Process, name)
}

func (p liveProcess) PollsByHand(who *runtimes.Process, poller int) bool {
	return who.Runtime.PollsByHand(p.Process, poller)
}

func (p liveProcess) Backlog(tid, poller int, loop *libuv.Loop) backlog {
	return backlog{timers: loop.Timers(), poller: p.Readiness(poller), timed: p.FutexHasTimeout(tid)}
}

func (p liveProcess) Stacks(who *runtimes.Process) sampler.Stacks {
	return sampler.Live{Process: who.Open(p.unwinder), PID: p.PID, RunsTests: who.RunsTests}
}
