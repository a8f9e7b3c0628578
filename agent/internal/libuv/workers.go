package libuv

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/loopscope/loopscope/agent/internal/proc"
	"github.com/loopscope/loopscope/agent/internal/unwind"
	"github.com/loopscope/loopscope/instrument"
	"github.com/loopscope/loopscope/probes"
	"github.com/loopscope/loopscope/probes/syscalls"
)

const (
	// maxWorkers is how many threads of a starved pool are described.
	maxWorkers = 16
	// A pool's threads are inspected at most once in inspectEvery, and less as one wait drags on.
	inspectEvery = 250 * time.Millisecond
)

// workers is what the stacks of a pool's threads have shown.
type workers struct {
	// inspecting says that stacks are being taken, which then owns isWorker.
	inspecting bool
	isWorker   map[int]bool
	// asked and seen are when the last inspection was started, and when it ended.
	asked, seen probes.Time
	inspection
}

type inspection struct {
	threads, busy int
	holders       instrument.Starvation
	// syscall and target are what most of the holders are blocked in.
	syscall, target string
}

// inspect has the threads' stacks taken, if that is due for a wait that began at since.
func (o *pool) inspect(since, now probes.Time) {
	p, c := o.process, &o.workers
	if o.starved() {
		since = o.wait.From
	}
	pause := inspectEvery
	if c.asked > since {
		pause = max(2*time.Second, c.asked.Sub(since))
	}
	if c.inspecting || now.Sub(c.asked) < pause || p.watcher.sampling.Tokens() <= 0 {
		return
	}
	if c.isWorker == nil {
		c.isWorker = map[int]bool{}
	}
	for _, l := range p.loops {
		c.isWorker[l.base.TID] = false
	}
	c.inspecting, c.asked = true, now
	go func(everyone bool) {
		found := p.inspectThreads(c.isWorker, everyone)
		p.locked(func() {
			c.inspecting, c.threads, c.busy = false, found.threads, found.busy
			if found.busy > 0 {
				c.inspection, c.seen = found, probes.Now()
			}
		})
	}(!o.visible)
}

// inspectThreads samples the threads that are or may be workers: until enough busy ones are
// described, or else everyone. It keeps isWorker up to date.
func (p *process) inspectThreads(isWorker map[int]bool, everyone bool) (found inspection) {
	pid := p.program.PID
	tasks, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid)) // none if it has gone
	alive := map[int]bool{}
	type holder struct {
		job  instrument.JobKind
		work string
	}
	var holders []holder
	for _, task := range tasks {
		tid, _ := strconv.Atoi(task.Name())
		alive[tid] = true
		worker, known := isWorker[tid]
		enough := !everyone && found.busy >= maxWorkers
		if known && !worker || enough || p.alive.Err() != nil {
			continue
		}
		p.watcher.sampling.Reserve()
		sample, err := sampleThread(p.stacks, tid)
		activity := p.library.ActivityOf(sample.Native)
		if activity.Worker || err == nil && sample.Complete {
			isWorker[tid] = activity.Worker || isWorker[tid]
		}
		if isWorker[tid] {
			found.threads++
		}
		if activity.Job == "" {
			continue
		}
		found.busy++
		if found.busy <= maxWorkers {
			holders = append(holders, holder{activity.Job, instrument.Printable(activity.Work)})
			found.holders.Workers = append(found.holders.Workers, describe(pid, tid, activity.Job, &sample))
		}
	}
	for tid := range isWorker {
		if !alive[tid] {
			delete(isWorker, tid)
		}
	}

	most, _ := commonest(holders, func(h holder) holder { return h })
	found.holders.HeldBy, found.holders.Work = most.job, most.work
	if call, count := commonest(found.holders.Workers, func(w instrument.Worker) string { return w.Syscall }); 2*count > len(holders) {
		blocked := slices.DeleteFunc(slices.Clone(found.holders.Workers), func(w instrument.Worker) bool { return w.Syscall != call })
		found.syscall = call
		found.target, _ = commonest(blocked, func(w instrument.Worker) string { return w.Target })
	}
	return found
}

func sampleThread(process *unwind.Process, tid int) (unwind.Sample, error) {
	thread := process.Thread(tid)
	defer thread.Close() //nolint:errcheck // only read
	return thread.Sample()
}

func describe(pid, tid int, job instrument.JobKind, sample *unwind.Sample) instrument.Worker {
	w := instrument.Worker{TID: tid, Job: job, Stack: sample.Frames}
	if sample.Syscall != nil {
		w.Syscall = syscalls.Name(sample.Syscall.Number)
		w.Target = proc.Process{PID: pid}.Target(tid, w.Syscall, sample.Syscall.Args)
	}
	return w
}

// commonest returns the key that most items have, the first to get there if several do.
func commonest[T any, K comparable](items []T, key func(T) K) (most K, count int) {
	counts := map[K]int{}
	for _, item := range items {
		k := key(item)
		counts[k]++
		if counts[k] > count {
			most, count = k, counts[k]
		}
	}
	return most, count
}
