package probes

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/cilium/ebpf"
)

// ShareMaps prepares another BPF object, compiled with this package's headers, to see the same loops.
// It sets the object's constants, and returns the maps to load it with.
func (p *Probes) ShareMaps(spec *ebpf.CollectionSpec) (map[string]*ebpf.Map, error) {
	for _, name := range []string{bpfVarBucketBounds, bpfVarThreshold} {
		value := make([]byte, p.objects.Variables[name].Size())
		if err := p.objects.Variables[name].Get(value); err != nil {
			return nil, fmt.Errorf("read %s: %w", name, err)
		}
		if err := spec.Variables[name].Set(value); err != nil {
			return nil, fmt.Errorf("set %s: %w", name, err)
		}
	}
	maps := map[string]*ebpf.Map{}
	for _, name := range []string{bpfMapLoops, bpfMapThreads, bpfMapTags, bpfMapTracerNotices} {
		maps[name] = p.objects.Maps[name]
		spec.Maps[name].MaxEntries = maps[name].MaxEntries()
	}
	return maps, nil
}

// StackPointer returns where the thread's stack ends while it is in its poller, or zero.
func (l *Loop) StackPointer() uint64 { return atomic.LoadUint64(&l.slot.Depth) }

// OffCPU returns how much was spent off the CPU of the loop's ended stretches, and of its open one.
func (l *Loop) OffCPU(now Time) (ended, open time.Duration) {
	for place, off := range l.openOffCPU(now).In {
		ended += time.Duration(atomic.LoadUint64(&l.slot.Total.In[place]))
		open += time.Duration(off)
	}
	return ended, open
}
