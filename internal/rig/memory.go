package rig

import (
	"runtime/metrics"
	"testing"
)

// AllocatesAtMost runs work, and fails the test if it allocated more than limit bytes in all,
// whether or not they were freed since. Other goroutines' allocations count too, so the test must
// not be parallel. Small allocations are counted in batches: a limit under a megabyte means little.
func AllocatesAtMost(t testing.TB, limit uint64, work func()) {
	t.Helper()
	before := allocated()
	work()
	if used := allocated() - before; used > limit {
		t.Fatalf("allocated %d bytes, over the cap of %d", used, limit)
	}
}

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
