// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Finding what makes no syscall: chosen processes, and loops that are asleep or hung.
#pragma once
#include "sched.h"

#define MAX_ANCESTORS 64

// The agent's orders for one scan, by ids in its PID namespace: how far each chosen process
// reaches, and which threads are in a callback.
struct {
	MAP_UINT(type, BPF_MAP_TYPE_HASH);
	MAP_UINT(max_entries, 4096);
	MAP_TYPE(key, u32);
	MAP_TYPE(value, u32);
} chosen SEC(".maps");

struct callback {
	u64 since;         // when it began, or zero for now
	s32 fd;            // one of its thread's pollers
	u32 before_attach; // it began earlier than that
};

struct {
	MAP_UINT(type, BPF_MAP_TYPE_HASH);
	MAP_UINT(max_entries, 4096);
	MAP_TYPE(key, u32);
	MAP_TYPE(value, struct callback);
} hung SEC(".maps");

INLINE void locate_agent(void)
{
	struct task_struct *agent = bpf_get_current_task_btf();
	struct pid *pid = READ(agent->thread_pid);
	agent_level = READ(pid->level);
	agent_namespace = (u64)READ((pid->numbers + agent_level)->ns);
	agent_pid = agent->tgid;
}

OUTLINE enum reach reach_of(struct task_struct *task)
{
	for (int generation = 0; generation < MAX_ANCESTORS; generation++) {
		u32 pid = visible_id(READ(task->group_leader));
		if (!pid)
			break;
		u32 *reach = bpf_map_lookup_elem(&chosen, &pid);
		if (reach && (generation == 0 || *reach == DESCENDANTS))
			return *reach;
		task = READ(task->real_parent);
	}
	return NOT_CHOSEN;
}

// Returns the descriptor that the task is asleep on in an epoll call, or -1.
INLINE s32 polled_descriptor(struct task_struct *task)
{
	struct pt_regs *regs = bpf_task_pt_regs(task);
	s32 number = syscall_number(regs);
	if (!is_epoll_wait(number) || !task->__state)
		return -1;
	return syscall_arg0(regs);
}

INLINE void adopt_sleeper(struct task_struct *task, s32 fd)
{
	u64 poller = file_of(task, fd), now = bpf_ktime_get_ns();
	if (!is_poller(poller) || shared_counts_of(task, poller))
		return;
	struct thread *thread = watched_thread(task);
	if (!thread || thread->dismissed || loop_of(thread))
		return;
	struct loop *loop = claim(task, thread, now);
	if (!loop)
		return;
	bind(task, loop, fd, poller);
	if (is_stopped(task)) {
		loop->pulse.busy_since = now;
		loop->pulse.before_attach = true;
	}
	move(loop, loop->pulse.before_attach ? STOPPED : WAITING, now);
	notify(thread, loop, FOUND, 0, now);
}

// The loop is left without a poller, and takes the first that it comes back to.
INLINE void adopt_hung(struct task_struct *task, struct callback *callback)
{
	// A child forked from a callback has its parent's loop on its stack, and does not run it.
	struct task_struct *parent = task->real_parent;
	if (file_of(task, callback->fd) == file_of(parent, callback->fd))
		return;
	struct thread *thread = watched_thread(task);
	if (!thread || thread->dismissed)
		return;
	u64 now = bpf_ktime_get_ns(), since = callback->since ?: now;
	struct loop *loop = loop_of(thread);
	if (!loop)
		loop = claim(task, thread, since);
	if (!loop)
		return;
	if (loop->stop_stretch && loop->stop_stretch == loop->pulse.busy_since) { // the loop runs again
		end_stretch(thread, loop, LONG_STRETCH, now, since);
		loop->pulse.since = since;
		loop->pulse.before_attach = callback->before_attach;
	}
	if (loop->pulse.place != RESTING)
		return;
	loop->other_poller = file_of(task, polled_descriptor(task));
	loop->depth = bpf_task_pt_regs(task)->sp;
	loop->pulse.busy_since = since;
	loop->pulse.before_attach = callback->before_attach;
	move(loop, task->__state ? sleeping_place(task, loop) : ON_CPU, since);
	notify(thread, loop, FOUND, 0, now);
}

// Returns whether the task is watched.
INLINE bool scan_task(struct task_struct *task)
{
	if (!agent_namespace)
		locate_agent();
	if (task->flags & (PF_KTHREAD | PF_EXITING) || task->tgid == agent_pid)
		return false;
	if (!watch_everything) {
		enum reach reach = reach_of(task);
		struct thread *thread = reach ? new_thread(task) : thread_of(task);
		if (!thread)
			return false;
		if (reach > thread->reach)
			thread->reach = reach;
	}

	u32 tid = visible_id(task);
	struct callback *callback = bpf_map_lookup_elem(&hung, &tid);
	s32 fd = polled_descriptor(task);
	if (callback)
		adopt_hung(task, callback);
	else if (fd >= 0)
		adopt_sleeper(task, fd);
	return true;
}
