package decode

import (
	"bytes"
	"slices"
	"testing"

	"github.com/loopscope/loopscope/agent/internal/unwind"
)

// heap is a process's memory with a pool in it.
type heap []byte

var testVariables = poolVariables{queue: 64, slowQueue: 80, slowTurn: 96, threads: 112, idle: 116, slowRunning: 120, condition: 128}

// link makes a circular list, as libuv does.
func (h heap) link(nodes ...uint64) {
	for i, node := range nodes {
		next := nodes[(i+1)%len(nodes)]
		le.PutUint64(h[node:], next)
		le.PutUint64(h[next+8:], node)
	}
}

func (h heap) library() *Library {
	return &Library{Build: &Build{pool: &poolCode{variables: &testVariables}}, module: &unwind.Module{}, memory: bytes.NewReader(h)}
}

func TestReadQueue(t *testing.T) {
	const a, b, c, d, elsewhere = 1024, 1124, 1224, 1324, 2024
	v := testVariables
	for name, test := range map[string]struct {
		meanwhile func(heap)
		want      []uint64
	}{
		"at rest":                 {func(heap) {}, []uint64{a, b, c}},
		"the head is taken":       {func(h heap) { h.link(v.queue, b, c); h.link(a) }, []uint64{b, c}},
		"a job joins":             {func(h heap) { h.link(v.queue, a, b, c, d) }, []uint64{a, b, c}},
		"all have been done":      {func(h heap) { h.link(v.queue); h.link(elsewhere, a, b, c) }, nil},
		"the tail is running":     {func(h heap) { h.link(v.queue); h.link(c) }, nil},
		"a link leads to nowhere": {func(h heap) { le.PutUint64(h[b+8:], 1<<40) }, []uint64{b, c}},
	} {
		h := make(heap, 4096)
		h.link(v.queue, v.slowTurn, a, b, c)
		h.link(v.slowQueue, d)
		le.PutUint32(h[v.threads:], 4)
		state, err := h.library().ReadPool()
		if err != nil || state.Head != [Queues]uint64{a - jobLink, d - jobLink} {
			t.Fatalf("%+v, %v", state, err)
		}
		test.meanwhile(h)
		for i := range test.want {
			test.want[i] -= jobLink
		}
		if got := h.library().ReadQueue(&state, Others); !slices.Equal(got, test.want) {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}

func TestDepthLeavesOutJobsThatHaveAThread(t *testing.T) {
	for _, c := range []struct{ idle, runningLookups, others, lookups, want int }{
		{0, 0, 5, 1, 6}, {4, 0, 3, 0, 0}, {4, 0, 12, 0, 8}, {4, 0, 0, 6, 4}, {2, 2, 1, 4, 4}, {3, 1, 2, 2, 1},
	} {
		s := PoolState{Threads: 4, Idle: c.idle, RunningLookups: c.runningLookups}
		if got := s.Depth(c.others, c.lookups); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func FuzzReadPool(f *testing.F) {
	h := make(heap, 256)
	h.link(testVariables.queue, 200, 224)
	f.Add([]byte(h))
	f.Fuzz(func(t *testing.T, memory []byte) {
		l := heap(memory).library()
		if state, err := l.ReadPool(); err == nil && len(l.ReadQueue(&state, Others)) > len(memory) {
			t.Error("more jobs than bytes")
		}
	})
}
