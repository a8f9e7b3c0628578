// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Noticing a tracer, such as a debugger, on a process that may have uprobes in it.
//
// A tracer must stop a thread before it can work on it, and so the scheduler sees it first.
// Tracing the ptrace syscall instead would make every syscall on the host dearer.
#pragma once
#include "kernel.h"

// A process that the agent probes, or is about to.
struct probed {
	u64 pid;  // in the agent's PID namespace
	u64 file; // stands for the probed file; zero before the first uprobe
};

// The agent tags a process before it attaches. A fork inherits the tag, as it does the breakpoints.
struct tag {
	struct probed probed;
	u32 noticed; // the agent has been told of a tracer
	u32 stops;   // how often a tracer has stopped one of the threads
};

// Tags are kept with the main thread.
struct {
	MAP_UINT(type, BPF_MAP_TYPE_TASK_STORAGE);
	MAP_UINT(map_flags, BPF_F_NO_PREALLOC);
	MAP_TYPE(key, int);
	MAP_TYPE(value, struct tag);
} tags SEC(".maps");

// A struct probed for each tagged process that has just been found traced.
struct {
	MAP_UINT(type, BPF_MAP_TYPE_RINGBUF);
	MAP_UINT(max_entries, 1 << 16);
} tracer_notices SEC(".maps");

INLINE struct tag *tag_of(struct task_struct *task)
{
	struct task_struct *leader = task->group_leader;
	return leader->bpf_storage ? bpf_task_storage_get(&tags, leader, NULL, 0) : NULL;
}

// Takes a thread that is leaving its CPU.
INLINE void notice_tracer(struct task_struct *task, bool preempted)
{
	struct tag *tag = task->ptrace ? tag_of(task) : NULL;
	if (!tag)
		return;
	if (!preempted && task->__state & TASK_TRACED)
		__sync_fetch_and_add(&tag->stops, 1);
	if (tag->noticed)
		return;
	struct probed *notice = bpf_ringbuf_reserve(&tracer_notices, sizeof(*notice), 0);
	if (!notice)
		return; // the next switch tries again
	*notice = tag->probed;
	tag->noticed = true;
	bpf_ringbuf_submit(notice, 0);
}

INLINE void inherit_tag(struct task_struct *parent, struct task_struct *child)
{
	struct tag *tag = tag_of(parent);
	if (!tag)
		return;
	struct tag copy = {tag->probed};
	bpf_task_storage_get(&tags, child, &copy, BPF_LOCAL_STORAGE_GET_F_CREATE);
}

INLINE void drop_tag(struct task_struct *task)
{
	if (task->bpf_storage)
		bpf_task_storage_delete(&tags, task);
}
