// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Which threads are watched, and giving each a slot.
#pragma once
#include "reentry.h"

// Whether every process in the agent's PID namespace is watched, or only chosen ones.
const volatile bool watch_everything;

// The agent, as the first scan finds it.
u64 agent_namespace;
u32 agent_level, agent_pid;

// Set once every probe is attached. A loop claimed earlier would be seen only in part.
bool ready;

u64 refused_loops;

struct {
	MAP_UINT(type, BPF_MAP_TYPE_QUEUE);
	MAP_UINT(max_entries, 1);
	MAP_TYPE(value, u32);
} free_slots SEC(".maps");

// Threads that the agent has no use for. Each removes itself when it next polls.
struct {
	MAP_UINT(type, BPF_MAP_TYPE_LRU_HASH);
	MAP_UINT(max_entries, 8192);
	MAP_TYPE(key, struct thread_key);
	MAP_TYPE(value, u8);
} dismissed SEC(".maps");

// Pollers that threads take turns at. Their polls are only counted.
struct {
	MAP_UINT(type, BPF_MAP_TYPE_HASH);
	MAP_UINT(max_entries, 1);
	MAP_TYPE(key, struct shared_key);
	MAP_TYPE(value, struct shared_counts);
} shared SEC(".maps");

// Returns the task's id in the agent's PID namespace, or zero if it is outside.
INLINE u32 visible_id(struct task_struct *task)
{
	struct pid *pid = READ(task->thread_pid);
	if (READ(pid->level) < agent_level)
		return 0;
	struct upid *id = pid->numbers + agent_level;
	return (u64)READ(id->ns) == agent_namespace ? READ(id->nr) : 0;
}

INLINE struct thread *thread_of(struct task_struct *task)
{
	// Most tasks on a host have no storage at all, and are spared the call.
	return task->bpf_storage ? bpf_task_storage_get(&threads, task, NULL, 0) : NULL;
}

INLINE struct thread *new_thread(struct task_struct *task)
{
	return bpf_task_storage_get(&threads, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
}

// Returns the state of a watched thread that may have none yet, or NULL if it is not watched.
INLINE struct thread *watched_thread(struct task_struct *task)
{
	struct thread *thread = thread_of(task);
	if (thread || !watch_everything || task->tgid == agent_pid || !visible_id(task))
		return thread;
	return new_thread(task);
}

INLINE struct shared_counts *shared_counts_of(struct task_struct *task, u64 poller)
{
	struct shared_key key = {task->tgid, task->self_exec_id, poller};
	return bpf_map_lookup_elem(&shared, &key);
}

// Gives the thread a slot, as a RESTING loop. The caller starts it, and then tells the agent.
INLINE struct loop *claim(struct task_struct *task, struct thread *thread, u64 now)
{
	if (!ready)
		return NULL;
	struct thread_key key = {task->pid, task->start_time};
	if (bpf_map_lookup_elem(&dismissed, &key)) {
		thread->dismissed = true;
		bpf_map_delete_elem(&dismissed, &key);
		return NULL;
	}

	u32 slot;
	long none_free = bpf_map_pop_elem(&free_slots, &slot);
	if (none_free) {
		if (!thread->refused)
			__sync_fetch_and_add(&refused_loops, 1);
		thread->refused = true;
		return NULL;
	}
	struct loop *loop = bpf_map_lookup_elem(&loops, &slot);
	if (!loop)
		return NULL;

	struct task_struct *leader = task->group_leader;
	loop->owner.pid = visible_id(leader);
	loop->owner.tid = visible_id(task);
	loop->owner.kernel_pid = task->tgid;
	loop->owner.kernel_tid = task->pid;
	loop->owner.exec_id = task->self_exec_id;
	loop->owner.process_start = leader->start_boottime;
	loop->owner.thread_start = key.start;
	loop->owner.found = now;
	bpf_probe_read_kernel(loop->owner.comm, sizeof(loop->owner.comm), leader->comm);
	loop->pulse.place = RESTING;
	loop->pulse.fd = -1;
	barrier();
	loop->taken = true;

	thread->slot = slot;
	thread->generation = loop->generation;
	thread->refused = false;
	return loop;
}

// Makes the poller the loop's own.
INLINE void bind(struct task_struct *task, struct loop *loop, s32 fd, u64 poller)
{
	loop->other_poller = loop->pulse.poller;
	loop->pulse.poller = poller;
	loop->pulse.fd = fd;
	loop->depth = loop->turn_depth = bpf_task_pt_regs(task)->sp;
}
