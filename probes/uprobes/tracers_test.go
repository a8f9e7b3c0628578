package uprobes

import "testing"

func TestTracerEvictsItsProcessAndThoseWithItsFile(t *testing.T) {
	window := func() *Window { return &Window{evicted: make(chan *TracedError, 1)} }
	own, neighbour, stranger := window(), window(), window()
	tracers := &tracers{
		// The second has never had uprobes, and so matters to no other process.
		traced:   map[bpfProbed]bool{{Pid: 1, File: 7}: false, {Pid: 4}: false},
		admitted: map[*Window]bpfProbed{own: {Pid: 1, File: 7}, neighbour: {Pid: 2, File: 7}, stranger: {Pid: 3, File: 8}},
	}
	tracers.evict()
	tracers.evict() // which must not wait for the first to be read
	if len(own.evicted) != 1 || len(neighbour.evicted) != 1 || len(stranger.evicted) != 0 {
		t.Fatalf("evictions: %d own, %d with the same file, %d with another", len(own.evicted), len(neighbour.evicted), len(stranger.evicted))
	}
	if first, second := <-own.evicted, <-neighbour.evicted; !first.own || second.own {
		t.Errorf("the reasons are %q and %q", first, second)
	}
	if tracers.refusal(bpfProbed{Pid: 4, File: 8}) == nil {
		t.Error("a process whose tracer was there first is let in")
	}
}
