package agent

import (
	"slices"
	"time"

	"github.com/loopscope/loopscope/agent/internal/explain"
	"github.com/loopscope/loopscope/agent/internal/identity"
	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/probes"
	"github.com/loopscope/loopscope/probes/syscalls"
)

const (
	placeTries = 3
	placeRetry = 30 * time.Millisecond
)

// place readies a new loop's process for sampling, and takes one look at its stack. That tells
// a Worker from Node's housekeeping, a hand-written loop from the runtime's, and an idle loop
// from one that was found waiting in a nested one.
func (f *follower) place(who *identity.Process, poller int) {
	a := f.agent
	if who.Runtime.Framed && !who.Framed(poller) {
		a.locked(func() { f.framed = false })
	}
	var sample unwind.Sample
	var place explain.Place
	for try := 0; try < placeTries && !place.Known; try++ {
		time.Sleep(time.Duration(try) * placeRetry)
		a.placing <- struct{}{}
		if !isClosed(f.over) && a.stopping.Err() == nil {
			if target, err := f.process.stacks(); err == nil {
				target.Warm()
				sample, _ = sampleOnce(target, f.loop.TID)
				place = explain.Locate(sample)
			}
		}
		<-a.placing
	}

	// A process forked from a callback has its parent's loop on its stack, and does not run it.
	forked := place.Loops > 1 && who.Runtime != identity.Node && identity.Forked(who.Identity.PID)

	a.locked(func() {
		if isClosed(f.over) {
			return
		}
		polling := waitsIn(sample, "epoll_wait", "epoll_pwait", "epoll_pwait2")
		switch pulse := f.loop.Pulse(0); {
		case !place.Known:
			f.unplaced = true
		case place.Housekeeping:
			f.dismiss()
		case place.Loops > 1 && polling && pulse.Polls == 0 && pulse.FD >= 0 && !forked:
			f.remove()
			f.loop.Release()
			a.spawn(func() { a.scan(probes.Orders{Hung: map[int]int{f.loop.TID: pulse.FD}}) })
		default:
			if place.Loops > 0 || polling && who.Runtime != identity.Node {
				f.framed = place.Loops > 0
			}
			if !f.shown {
				f.show()
			}
		}
	})
}

// pollsLikeWorker tells a Worker from housekeeping where no stack can. Node turns libuv's idle
// metrics on only for the loops that run JavaScript, so only those make a zero poll for every wait.
func pollsLikeWorker(pulse *probes.Pulse) bool {
	return pulse.ZeroPolls >= max(pulse.Polls-pulse.ZeroPolls, 4)
}

func sampleOnce(target *unwind.Process, tid int) (unwind.Sample, error) {
	thread := target.Thread(tid)
	defer thread.Close() //nolint:errcheck // only read
	return thread.Sample()
}

func waitsIn(sample unwind.Sample, calls ...string) bool {
	return sample.Syscall != nil && slices.Contains(calls, syscalls.Name(sample.Syscall.Number))
}
