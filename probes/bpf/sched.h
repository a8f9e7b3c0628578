// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Where a loop's thread goes when it leaves the CPU, as the scheduler sees it.
#pragma once
#include "claim.h"
#include "park.h"

// The longest that a thread runs inside the poller before it sleeps. That time counts as waiting.
#define FALLING_ASLEEP 100000

INLINE bool is_stopped(struct task_struct *task)
{
	return task->__state & (TASK_STOPPED | TASK_TRACED | TASK_FROZEN) || task->flags & PF_FROZEN ||
	       task->jobctl & JOBCTL_TRAP_FREEZE;
}

// Tells a thread held back by its cgroup's quota from one that waits for a free CPU.
INLINE enum place runnable_place(struct task_struct *task, struct loop *loop)
{
	if (!HAS(task->se.cfs_rq) || !HAS(task->se.cfs_rq->throttle_count))
		return PREEMPTED;
	struct cfs_rq *queue = task->se.cfs_rq;
	if (HAS(queue->throttled_clock_pelt_time)) {
		loop->run_queue = (u64)queue;
		loop->throttle_clock = queue->throttled_clock_pelt_time;
	}
	return queue->throttle_count ? THROTTLED : PREEMPTED;
}

// Returns for how long the group of a preempted thread was throttled while it stood in the queue.
INLINE u64 throttled_meanwhile(struct task_struct *task, struct loop *loop)
{
	if (!HAS(task->se.cfs_rq) || !HAS(task->se.cfs_rq->throttled_clock_pelt_time))
		return 0;
	struct cfs_rq *queue = task->se.cfs_rq;
	return (u64)queue == loop->run_queue ? queue->throttled_clock_pelt_time - loop->throttle_clock : 0;
}

OUTLINE u32 syscall_index(struct loop *loop, u32 number)
{
	for (u32 i = 0; i < SYSCALLS - 1; i++) {
		if (!loop->syscalls[i])
			loop->syscalls[i] = number + 1;
		if (loop->syscalls[i] == number + 1)
			return i;
	}
	return SYSCALLS - 1;
}

// The thread's saved registers say which syscall it sleeps in, so no syscall need be traced for it.
INLINE enum place sleeping_place(struct task_struct *task, struct loop *loop)
{
	if (is_stopped(task))
		return STOPPED;
	struct pt_regs *regs = bpf_task_pt_regs(task);
	s32 number = syscall_number(regs);
	if (number < 0)
		return PAGING;
	if (is_epoll_wait(number) && (s32)syscall_arg0(regs) == loop->pulse.fd) {
		if (loop->pulse.reentered)
			loop->poll_syscall = syscall_index(loop, number);
		return WAITING;
	}
	loop->pulse.syscall = syscall_index(loop, number);
	return is_park(loop, number, regs->sp) ? WAITING : BLOCKED;
}

INLINE void switch_out(struct task_struct *task, bool preempted)
{
	struct thread *thread = thread_of(task);
	struct loop *loop = loop_of(thread);
	if (!loop || loop->pulse.place >= RESTING)
		return;
	u64 now = bpf_ktime_get_ns();
	enum place to = preempted || !task->__state ? runnable_place(task, loop) : sleeping_place(task, loop);
	if (loop->pulse.place != ON_CPU)
		move(loop, ON_CPU, now);

	if (to == WAITING) {
		u64 entered = loop->pulse.busy_since;
		if (now - entered > FALLING_ASLEEP) {
			end_stretch(thread, loop, LONG_STRETCH, now, 0);
		} else {
			// Not a stretch: the thread has only just come in, or was woken for nothing.
			loop->pulse.busy_since = 0;
			if (loop->left_cpu)
				__builtin_memset(&loop->open, 0, sizeof(loop->open));
			loop->left_cpu = false;
			now = entered ?: now;
		}
	}
	move(loop, to, now);
}

INLINE void switch_in(struct task_struct *task)
{
	struct loop *loop = loop_of(thread_of(task));
	if (!loop || loop->pulse.place >= RESTING)
		return;
	u64 now = bpf_ktime_get_ns();
	if (loop->pulse.place == PREEMPTED) {
		u64 throttled = throttled_meanwhile(task, loop);
		if (throttled && throttled <= now - loop->pulse.since)
			move(loop, THROTTLED, now - throttled);
	}
	move(loop, ON_CPU, now);
}

INLINE void wake(struct task_struct *task)
{
	struct thread *thread = thread_of(task);
	struct loop *loop = loop_of(thread);
	if (!loop)
		return;
	if (loop->pulse.since == loop->park.first || loop->pulse.since == loop->park.overdue)
		settle_park(thread, loop);
	enum place place = loop->pulse.place;
	if (place == WAITING || place == BLOCKED || place == PAGING || place == STOPPED)
		move(loop, runnable_place(task, loop), bpf_ktime_get_ns());
}
