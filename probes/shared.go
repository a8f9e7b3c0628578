package probes

import (
	"fmt"

	"github.com/cilium/ebpf"

	"github.com/loopscope/loopscope/instrument"
)

// SharedPoller counts the polls of a poller that several threads take turns at.
type SharedPoller struct {
	table *ebpf.Map
	key   bpfSharedKey
}

// Share has all further polls of the loop's poller only counted, from whichever thread of its
// process. The loop keeps its slot until it is released.
func (l *Loop) Share(poller uint64) (*SharedPoller, error) {
	owner := &l.slot.Owner
	s := &SharedPoller{
		table: l.probes.objects.Maps[bpfMapShared],
		key:   bpfSharedKey{KernelPid: uint64(owner.KernelPid), ExecId: owner.ExecId, Poller: poller},
	}
	if err := s.table.Put(s.key, bpfSharedCounts{}); err != nil {
		return nil, fmt.Errorf("count a shared poller: %w", err)
	}
	return s, nil
}

// Fill sets the counts of snapshot.
func (s *SharedPoller) Fill(snapshot *instrument.Snapshot) error {
	var counts bpfSharedCounts
	if err := s.table.Lookup(s.key, &counts); err != nil {
		return fmt.Errorf("read a shared poller: %w", err)
	}
	snapshot.Iterations, snapshot.Wakeups, snapshot.Events = counts.Polls, counts.Wakeups, counts.Events
	return nil
}

// Close stops the counting.
func (s *SharedPoller) Close() error { return s.table.Delete(s.key) }
