package probes

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/cilium/ebpf"
)

// MaxOrders is how many processes, and how many hung threads, one scan can be told of.
const MaxOrders = 4096

// Orders are what one scan is to take up.
type Orders struct {
	// Families are watched from now on with all their descendants, Processes without.
	Families, Processes []int
	// Hung maps the threads of loops that are not turning to a descriptor of their poller.
	Hung map[int]int
	// Early has the threads that are in a callback before their loop's first poll.
	Early map[int]Callback
}

// Callback is a callback that is under way.
type Callback struct {
	// FD is one of its thread's pollers.
	FD int
	// Since is when it began, or with BeforeAttach only when it was first seen.
	Since        Time
	BeforeAttach bool
}

// Scan carries out the orders, and finds the loops of watched processes that are asleep in their
// poller. Each loop arrives as a [Found] notice. It returns the ids of all watched processes.
func (p *Probes) Scan(orders Orders) (pids []int, err error) {
	chosen, hung := map[uint32]any{}, map[uint32]any{}
	for _, pid := range orders.Processes {
		chosen[uint32(pid)] = uint32(bpfReachPROCESS)
	}
	for _, pid := range orders.Families {
		chosen[uint32(pid)] = uint32(bpfReachDESCENDANTS)
	}
	for tid, fd := range orders.Hung {
		hung[uint32(tid)] = bpfCallback{Fd: int32(fd), BeforeAttach: 1}
	}
	for tid, callback := range orders.Early {
		order := bpfCallback{Fd: int32(callback.FD), Since: uint64(callback.Since)}
		if callback.BeforeAttach {
			order.BeforeAttach = 1
		}
		hung[uint32(tid)] = order
	}

	p.scanning.Lock()
	defer p.scanning.Unlock()
	// Orders last for one scan, so that none can meet a process that has taken over an id.
	for table, entries := range map[*ebpf.Map]map[uint32]any{p.objects.Maps[bpfMapChosen]: chosen, p.objects.Maps[bpfMapHung]: hung} {
		for id, value := range entries {
			if err := table.Put(id, value); err != nil {
				return nil, fmt.Errorf("choose %d: %w", id, err)
			}
			defer func() { err = errors.Join(err, table.Delete(id)) }()
		}
	}

	reader, err := p.scanner.Open()
	if err != nil {
		return nil, fmt.Errorf("scan tasks: %w", err)
	}
	defer reader.Close() //nolint:errcheck // only read
	ids, err := io.ReadAll(reader)
	if err != nil {
		return nil, fmt.Errorf("scan tasks: %w", err)
	}
	for ; len(ids) >= 4; ids = ids[4:] {
		pids = append(pids, int(binary.NativeEndian.Uint32(ids)))
	}
	return pids, nil
}
