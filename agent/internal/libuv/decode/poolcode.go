package decode

import (
	"errors"
	"slices"

	"github.com/loopscope/loopscope/agent/internal/libuv/code"
)

// poolCode is where a job's life shows in the code.
type poolCode struct {
	// worker is the range of the function that the pool's threads run.
	worker struct{ start, end uint64 }
	// begin is where the worker has taken a job, returns where the job returns to, and finish the
	// worker's next call.
	begin, returns, finish uint64
	// linkRegister holds the job's link at begin, as in [code.Instruction.Kept]. If it is zero, the
	// job is the first argument.
	linkRegister uint8
	// submit is uv__work_submit. queueWork is uv_queue_work if it has a copy of its own of that.
	submit, queueWork, cancel uint64
	// variables is nil if they cannot be found.
	variables *poolVariables
}

// poolVariables are the addresses of the pool's state, which libuv does not export.
type poolVariables struct {
	// queue holds the jobs, but for lookups. Those wait in slowQueue, and slowTurn stands in for them.
	queue, slowQueue, slowTurn uint64
	threads, idle, slowRunning uint64
	// condition is what idle workers wait on.
	condition uint64
}

func (v *poolVariables) all() []*uint64 {
	return []*uint64{&v.queue, &v.slowQueue, &v.slowTurn, &v.threads, &v.idle, &v.slowRunning, &v.condition}
}

// The variables' names, and how GCC lays them out, in the order of [poolVariables.all].
var (
	variableNames = []string{"wq", "slow_io_pending_wq", "run_slow_work_message", "nthreads", "idle_threads", "slow_io_work_running", "cond"}
	gccLayout     = []int64{0, -0x20, -0x10, 0x48, 0x50, 0x4c, 0xa0}
)

func isWorker(f code.Function) bool {
	return f.Has(code.Dispatch) && slices.ContainsFunc(mutexGrowths, func(growth int64) bool {
		return f.Uses(loopDoneMutex, loopDoneAsync+growth)
	})
}

func pointsAtJob(in code.Instruction) bool {
	return in.Kept != 0 && slices.Equal(in.Fields, []int64{-jobLink})
}

// analyzePool may return both what it has found and why that is too little for timing jobs.
func analyzePool(t *text) (*poolCode, error) {
	queueWork, err := t.named("uv_queue_work")
	if err != nil {
		return nil, err
	}
	// Submitting a job starts the threads, so the worker's address is a few steps away.
	worker := t.search(queueWork, 4, isWorker)
	if worker == nil {
		return nil, errors.New("the worker function cannot be found")
	}
	var p poolCode
	p.worker.start, p.worker.end = worker[0].Address, worker[len(worker)-1].Next
	for i, in := range worker {
		if in.Flow == code.Dispatch && p.begin == 0 {
			p.begin, p.returns = in.Address, in.Next
			// A direct call is far cheaper to probe, and the one that unlocks the queue is as good
			// a place if the job's link is in a register by then.
			if i >= 2 && worker[i-2].Flow == code.Call && pointsAtJob(in) && pointsAtJob(worker[i-1]) && in.Kept == worker[i-1].Kept {
				p.begin, p.linkRegister = worker[i-2].Address, in.Kept
			}
		} else if in.Flow == code.Call && p.begin != 0 && p.finish == 0 {
			p.finish = in.Address
		}
	}
	p.variables = findVariables(t, worker)

	if submit, ok := t.file.Lookup("uv__work_submit"); ok {
		p.submit = submit.Address
	} else if lookup, err := t.named("uv_getaddrinfo"); err == nil {
		leadsToWorker := func(f code.Function) bool { return t.search(f, 3, isWorker) != nil }
		if submit := t.search(lookup, 1, leadsToWorker); submit != nil && !lookup.Names(submit[0].Address) {
			p.submit = submit[0].Address
		}
	}
	if p.submit == 0 || p.finish == 0 {
		return &p, errors.New("the submitting of a job is inlined")
	}
	if t.search(queueWork, 1, func(f code.Function) bool { return f[0].Address == p.submit }) == nil {
		p.queueWork = queueWork[0].Address
	}
	if cancel, ok := t.file.Lookup("uv_cancel"); ok {
		p.cancel = cancel.Address
	}
	return &p, nil
}

// search returns the nearest function that matches, among those that from leads to in so many steps.
func (t *text) search(from code.Function, steps int, matches func(code.Function) bool) code.Function {
	seen := map[uint64]bool{}
	for level := []code.Function{from}; steps > 0; steps-- {
		var next []code.Function
		for _, f := range level {
			for _, address := range f.Leads() {
				if to := t.at(address); to != nil && !seen[address] {
					seen[address] = true
					if matches(to) {
						return to
					}
					next = append(next, to)
				}
			}
		}
		level = next
	}
	return nil
}

// findVariables goes by symbols. In a stripped file it looks for a place at which the worker names
// every variable of GCC's layout.
func findVariables(t *text, worker code.Function) *poolVariables {
	var v poolVariables
	addresses := v.all()
	named := true
	for i, name := range variableNames {
		symbol, ok := t.file.Lookup(name)
		if !ok {
			symbol, ok = t.file.Lookup(name + ".lto_priv.0")
		}
		*addresses[i], named = symbol.Address, named && ok
	}
	// Such plain names may be some other file's in a large program.
	if _, size := v.span(); named && size <= maxVariableSpan {
		return &v
	}
	for _, queue := range worker.Leads() {
		fits := true
		for i, offset := range gccLayout {
			*addresses[i] = queue + uint64(offset)
			fits = fits && worker.Names(*addresses[i])
		}
		if fits {
			return &v
		}
	}
	return nil
}

const (
	maxVariableSpan = 4096
	conditionSize   = 48
	linkSize        = 16
)

// span returns the stretch of memory that holds all the variables.
func (v *poolVariables) span() (start, size uint64) {
	start, end := v.condition, v.condition+conditionSize
	for _, address := range v.all() {
		start, end = min(start, *address), max(end, *address+linkSize)
	}
	return start, end - start
}
