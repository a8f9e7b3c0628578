package native

import (
	"runtime"
	"slices"
	"sync"

	"github.com/loopscope/loopscope/agent/internal/libuv/code"
	"github.com/loopscope/loopscope/agent/internal/unwind"
)

const (
	// A search for a way to the poller goes so many calls deep. It gives up, and takes it that
	// there is one, at a function of over so many bytes or after so many functions.
	searchDepth    = 3
	largestDecoded = 32 << 10
	mostSearched   = 256
	// mostOutlooks bounds what is remembered of one thread's code.
	mostOutlooks = 1024
)

// PollSite is where a thread was seen in its own poll. It tells when a loop with no known function
// is over. Frames alone cannot: main calling poll and then a handler looks just like main calling
// a loop and then its clean-up. So it reads the machine code, for a way back to the poll.
// It is safe for concurrent use.
type PollSite struct {
	// stack is outermost first, as all stacks are here.
	stack []unwind.NativeFrame

	mu       sync.Mutex
	outlooks map[location]outlook
}

// location is an address in a file.
type location struct {
	file    string
	address uint64
}

func locationOf(f unwind.NativeFrame) location { return location{f.Module.Path, f.Address} }

// outlook is what a frame may yet do.
type outlook struct{ polls, ends bool }

// NewPollSite takes the whole stack of a thread that is in its own poll, innermost first.
func NewPollSite(frames []unwind.NativeFrame) *PollSite {
	return &PollSite{stack: outermostFirst(frames), outlooks: map[location]outlook{}}
}

// outermostFirst also leaves out the C library, which runs no loop, and the vDSO.
func outermostFirst(frames []unwind.NativeFrame) []unwind.NativeFrame {
	frames = slices.DeleteFunc(slices.Clone(frames), func(f unwind.NativeFrame) bool {
		linkedIn := HasPrefix(f.Symbol, "__libc_", "start_thread", "__clone", "clone3")
		return inLibc(f) || linkedIn || f.Module.OpenPath == ""
	})
	slices.Reverse(frames)
	return frames
}

// IsBehind reports whether a whole stack, innermost first, has left the loop for good: it has gone
// on in one of the functions that the poll was under, and none of its frames can lead to the poll
// again. Code that can never end is a hang, and is not taken to have left.
func (p *PollSite) IsBehind(frames []unwind.NativeFrame) bool {
	stack := outermostFirst(frames)
	shared := 0
	for shared < min(len(stack), len(p.stack)) && locationOf(stack[shared]) == locationOf(p.stack[shared]) {
		shared++
	}
	// Stacks that part in any other way may be two fibers of one loop.
	if shared == len(stack) || shared == len(p.stack) || functionOf(stack[shared]) != functionOf(p.stack[shared]) {
		return false
	}
	for i, f := range stack {
		if next := p.outlookOf(f); next.polls || i >= shared && !next.ends {
			return false
		}
	}
	return true
}

// functionOf returns where a frame's function begins, or the frame's own address if that is not known.
func functionOf(f unwind.NativeFrame) location {
	if row := f.Module.Site(f.Address - 1).Row; row != nil {
		return location{f.Module.Path, row.Start}
	}
	return locationOf(f)
}

// decodeAround returns the function that covers an address, or nil if it cannot be read.
func decodeAround(m *unwind.Module, address uint64) code.Function {
	row := m.Site(address).Row
	if row == nil || row.End-row.Start > largestDecoded {
		return nil
	}
	text := make([]byte, row.End-row.Start)
	if m.Read(row.Start, text) != nil {
		return nil
	}
	function, _ := code.Decode(runtime.GOARCH, row.Start, text)
	return function
}

func (p *PollSite) outlookOf(f unwind.NativeFrame) outlook {
	p.mu.Lock()
	defer p.mu.Unlock()
	next, known := p.outlooks[locationOf(f)]
	if !known {
		if len(p.outlooks) >= mostOutlooks {
			clear(p.outlooks)
		}
		next = p.explore(f)
		p.outlooks[locationOf(f)] = next
	}
	return next
}

// explore follows every way on from a frame. What cannot be read or followed may poll.
func (p *PollSite) explore(f unwind.NativeFrame) (next outlook) {
	function := decodeAround(f.Module, f.Address-1)
	from := function.Index(f.Address - 1)
	if from < 0 {
		return outlook{polls: true}
	}
	// byPointer says that this function's own call on the way to the poll names no callee.
	var byPointer bool
	var callers, polls []uint64
	for _, outer := range p.stack {
		if outer.Module.Path != f.Module.Path {
			continue
		}
		caller := decodeAround(outer.Module, outer.Address-1)
		if i := caller.Index(outer.Address - 1); i >= 0 {
			callers, polls = append(callers, caller[0].Address), append(polls, caller[i].Target)
			byPointer = byPointer || caller[i].Target == 0 && functionOf(outer) == functionOf(f)
		}
	}

	successors := function.Successors()
	var callees []uint64
	reached := make([]bool, len(function))
	next.ends = len(successors[from]) == 0
	for due := slices.Clone(successors[from]); len(due) > 0; due = due[1:] {
		i := due[0]
		if reached[i] {
			continue
		}
		reached[i], due = true, append(due, successors[i]...)
		in := function[i]
		if byPointer && in.Target == 0 && (in.Flow == code.Dispatch || in.Flow == code.Call) {
			return outlook{polls: true}
		}
		next.ends = next.ends || len(successors[i]) == 0
		if leaves(function, in) {
			callees = append(callees, in.Target)
		}
	}
	next.polls = leadsTo(f.Module, callees, callers, polls)
	return next
}

// leaves reports whether an instruction calls or jumps to a known address outside its function.
func leaves(f code.Function, in code.Instruction) bool {
	return in.Target != 0 && (in.Target < f[0].Address || in.Target >= f[len(f)-1].Next)
}

// leadsTo reports whether code at any of the addresses is, or soon calls, part of one of the functions or one
// of the entries. The linker's stubs are entries, since they all lie in one function.
func leadsTo(m *unwind.Module, addresses, functions, entries []uint64) bool {
	searched := map[uint64]bool{}
	for range searchDepth + 1 {
		var deeper []uint64
		for _, address := range addresses {
			row := m.Site(address).Row
			switch {
			case slices.Contains(entries, address), row != nil && slices.Contains(functions, row.Start):
				return true
			case len(searched) > mostSearched:
				return true
			case row == nil || searched[row.Start]:
				continue
			}
			searched[row.Start] = true
			function := decodeAround(m, address)
			for _, in := range function {
				if leaves(function, in) {
					deeper = append(deeper, in.Target)
				}
			}
		}
		addresses = deeper
	}
	return false
}
