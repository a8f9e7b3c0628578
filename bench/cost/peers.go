package main

import (
	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"

	"github.com/loopscope/loopscope/bench/measure"
)

// uprobePairs is the peer's method: a probe on the entry to each function and one on its return.
// Its program does nothing, so the peer is charged only for the kernel's part.
func uprobePairs(file string, functions ...string) treatment {
	program := emptyProgram(ebpf.ProgramSpec{Type: ebpf.Kprobe})
	executable := measure.Must(link.OpenExecutable(file))
	return func(pid int) func() {
		var links []link.Link
		for _, function := range functions {
			only := &link.UprobeOptions{PID: pid}
			links = append(links,
				measure.Must(executable.Uprobe(function, program, only)),
				measure.Must(executable.Uretprobe(function, program, only)))
		}
		return detach(links)
	}
}

// emptySchedulerProbes is the least that any probe of the scheduler costs.
func emptySchedulerProbes(int) (undo func()) {
	var links []link.Link
	for _, hook := range []string{"sched_switch", "sched_wakeup"} {
		program := emptyProgram(ebpf.ProgramSpec{Type: ebpf.Tracing, AttachType: ebpf.AttachTraceRawTp, AttachTo: hook})
		links = append(links, measure.Must(link.AttachTracing(link.TracingOptions{Program: program})))
	}
	return detach(links)
}

func emptyProgram(spec ebpf.ProgramSpec) *ebpf.Program {
	spec.Instructions = asm.Instructions{asm.Mov.Imm(asm.R0, 0), asm.Return()}
	return measure.Must(ebpf.NewProgram(&spec))
}

func detach(links []link.Link) func() {
	return func() {
		for _, l := range links {
			measure.Check(l.Close())
		}
	}
}
