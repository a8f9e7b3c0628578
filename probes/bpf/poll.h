// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What happens when a thread opens its poller, enters it, returns from it, and closes it.
#pragma once
#include "claim.h"

// A thread's pollers that are opened closer together than this make one notice.
#define OPENED_GAP 1000000

// Whether a poll of another poller is made from inside the loop, as spawnSync's is, so that
// the loop stays busy. If not, the thread has moved on to that poller.
INLINE bool is_nested(struct task_struct *task, struct loop *loop, u64 poller, s64 timeout)
{
	u64 depth = bpf_task_pt_regs(task)->sp;
	if (loop->pulse.place == RESTING || poller == loop->pulse.poller)
		return false;
	if (!loop->pulse.poller)
		return poller == loop->other_poller && !is_deeper(loop->depth, depth);
	if (poller == loop->other_poller)
		return false;
	return timeout == 0 || is_deeper(depth, loop->depth);
}

// The slow path, for a descriptor other than the one last polled. Returns whether the poll is a
// turn of the thread's loop.
OUTLINE bool meet_poller(struct thread *thread, s32 fd, s64 timeout)
{
	struct task_struct *task = bpf_get_current_task_btf();
	u64 poller = file_of(task, fd);
	if (shared_counts_of(task, poller)) {
		thread->shared_poller = poller;
		return false;
	}
	if (!is_poller(poller))
		return false;

	u64 now = bpf_ktime_get_ns();
	struct loop *loop = loop_of(thread);
	bool found = !loop;
	if (found)
		loop = claim(task, thread, now);
	if (!loop)
		return false;

	// A poller can be closed unseen, by another thread or by dup2.
	if (loop->pulse.poller && file_of(task, loop->pulse.fd) != loop->pulse.poller)
		end_loop(thread, loop, RESTING);
	if (is_nested(task, loop, poller, timeout)) {
		loop->pulse.nested_waits += timeout != 0;
		return false;
	}
	bind(task, loop, fd, poller);
	move(loop, ON_CPU, now);
	if (found)
		notify(thread, loop, FOUND, 0, now);
	return true;
}

// Each poll ends a stretch and opens the next. Only if the thread then goes to sleep does the
// scheduler's probe turn that into a wait, so a thread that is held up inside the call is busy.
INLINE int enter_poller(s32 fd, s64 timeout)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct thread *thread = watched_thread(task);
	if (!thread || thread->dismissed)
		return 0;
	struct loop *loop = loop_of(thread);
	if (!loop || loop->pulse.fd != fd) {
		bool is_turn = meet_poller(thread, fd, timeout);
		loop = loop_of(thread);
		if (!is_turn || !loop)
			return 0;
	}

	u64 now = bpf_ktime_get_ns(), depth = bpf_task_pt_regs(task)->sp;
	if (depth == loop->turn_depth && !loop->pulse.reentered)
		end_stretch(thread, loop, LONG_STRETCH, now, now);
	else
		change_depth(thread, loop, depth, now);
	loop->pulse.polls++;
	loop->polling = true;
	loop->timeout = timeout;
	if (timeout == 0) {
		loop->zero++;
		return 0;
	}
	loop->pulse.reprobes += loop->empty_probe;
	if (timeout < 0) {
		loop->infinite++;
		return 0;
	}
	loop->finite++;
	loop->deadline = now + timeout;
	record(&loop->asked, timeout);
	return 0;
}

INLINE int leave_poller(long result)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct thread *thread = thread_of(task);
	if (!thread)
		return 0;
	if (thread->shared_poller) {
		struct shared_counts *counts = shared_counts_of(task, thread->shared_poller);
		thread->shared_poller = 0;
		if (!counts)
			return 0;
		__sync_fetch_and_add(&counts->polls, 1);
		if (result > 0) {
			__sync_fetch_and_add(&counts->wakeups, 1);
			__sync_fetch_and_add(&counts->events, result);
		}
		return 0;
	}

	struct loop *loop = loop_of(thread);
	if (!loop)
		return 0;
	if (loop->pulse.place != ON_CPU && loop->pulse.place < RESTING) // it woke while being adopted
		move(loop, ON_CPU, bpf_ktime_get_ns());
	if (!loop->polling)
		return 0;
	loop->polling = false;
	loop->empty_probe = result == 0 && loop->timeout == 0;
	if (result > 0) {
		loop->by_event++;
		loop->events += result;
	} else if (result == 0) {
		loop->by_timeout++;
		if (loop->timeout > 0)
			record(&loop->lateness, bpf_ktime_get_ns() - loop->deadline);
	} else if (result == -EINTR) {
		loop->by_signal++;
	}
	return 0;
}

// A loop may call back before it first polls, so the agent is told of the poller of a thread that runs none.
INLINE int open_poller(s32 fd, u64 poller)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct thread *thread = watched_thread(task);
	if (fd < 0 || !ready || !thread || thread->dismissed)
		return 0;
	struct loop *loop = loop_of(thread);
	if (loop && loop->pulse.place != RESTING) {
		if (!loop->pulse.poller) { // the loop's own is older, so this one is its callback's
			loop->other_poller = poller;
			loop->depth = ANY_DEPTH;
		}
		return 0;
	}

	u64 now = bpf_ktime_get_ns();
	if (now - thread->opened < OPENED_GAP)
		return 0;
	thread->opened = now;
	struct notice *notice = new_notice(OPENED);
	if (!notice)
		return 0;
	notice->pid = visible_id(task->group_leader);
	notice->tid = visible_id(task);
	notice->fd = fd;
	notice->start = now;
	bpf_ringbuf_submit(notice, 0);
	return 0;
}

// The next poller may get the same descriptor and even the same address, so only seeing the
// close tells the two apart.
INLINE int close_descriptor(s32 fd)
{
	struct thread *thread = thread_of(bpf_get_current_task_btf());
	struct loop *loop = loop_of(thread);
	if (loop && fd >= 0 && loop->pulse.fd == fd)
		end_loop(thread, loop, RESTING);
	return 0;
}

INLINE s64 from_milliseconds(s32 timeout)
{
	return timeout * 1000000LL;
}

INLINE s64 from_timespec(u64 address)
{
	const s64 century = 100LL * 365 * 24 * 3600;
	struct {
		s64 seconds, nanoseconds;
	} timeout;
	if (!address || bpf_probe_read_user(&timeout, sizeof(timeout), (void *)address) || timeout.seconds > century)
		return -1;
	return timeout.seconds * 1000000000 + timeout.nanoseconds;
}
