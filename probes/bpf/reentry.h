// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Polls of a loop's own poller from deeper in the stack. See struct reentry.
#pragma once
#include "kernel.h"
#include "stretch.h"

// By how many bytes two polls from one place can differ: libc's wrapper takes a frame of its own
// once the process has a second thread.
#define SAME_DEPTH 64
// No poll is made from higher in the stack than this.
#define ANY_DEPTH (1ULL << 62)

INLINE bool is_deeper(u64 depth, u64 than)
{
	return depth + SAME_DEPTH < than;
}

// Call it before the open stretch is ended.
OUTLINE void begin_reentry(struct loop *loop, u64 now)
{
	struct reentry *reentry = &loop->reentry;
	reentry->first_poll = now;
	reentry->before_attach = loop->pulse.before_attach;
	reentry->until_first_poll = loop->open;
	reentry->busy = loop->stretches.sum;
	reentry->waited = loop->pulse.waited;
	reentry->total = loop->total;
	barrier();
	loop->pulse.reentered = loop->pulse.busy_since;
}

// Makes busy time of the waits since the reentry began, and leaves all its time off the CPU in loop.open.
OUTLINE void take_back_turns(struct loop *loop)
{
	struct reentry *reentry = &loop->reentry;
	u64 waited = loop->pulse.waited - reentry->waited;
	loop->pulse.waited = reentry->waited;
	loop->total.in[BLOCKED] += waited;
	loop->total.blocked[loop->poll_syscall % SYSCALLS] += waited;
	UNROLL
	for (int i = 0; i < OFF_CPU_PLACES; i++)
		loop->open.in[i] = loop->total.in[i] - reentry->total.in[i];
	UNROLL
	for (int i = 0; i < SYSCALLS; i++)
		loop->open.blocked[i] = loop->total.blocked[i] - reentry->total.blocked[i];
}

// Records the reentered stretch: up to now if a callback made the polls, or else up to the first
// of them. Call it just after a stretch has been ended.
OUTLINE void end_reentry(struct thread *thread, struct loop *loop, enum notice_kind kind, u64 now)
{
	struct reentry *reentry = &loop->reentry;
	u64 start = loop->pulse.reentered, end = now;
	if (loop->in_callback == start) {
		take_back_turns(loop);
		loop->stretches.sum = reentry->busy;
	} else {
		kind = LONG_STRETCH;
		end = reentry->first_poll;
		loop->open = reentry->until_first_poll;
		loop->stretches.sum -= end - start;
	}
	record(&loop->stretches, end - start);
	barrier();
	loop->pulse.reentered = 0;

	loop->pulse.before_attach = reentry->before_attach;
	if (end - start > threshold)
		notify(thread, loop, kind, start, end);
	loop->pulse.before_attach = false;
	__builtin_memset(&loop->open, 0, sizeof(loop->open));
}

// The slow path of a poll that ends the open stretch: one from another depth, or during a reentry.
OUTLINE void change_depth(struct thread *thread, struct loop *loop, u64 depth, u64 now)
{
	u64 start = loop->pulse.busy_since, reentered = loop->pulse.reentered;
	bool were_turns = reentered && (loop->in_turns == reentered || loop->only_turns);
	if (were_turns)
		loop->turn_depth = loop->last_depth;
	loop->last_depth = depth;

	bool was_running = start && start != loop->stop_stretch;
	bool is_turn = loop->only_turns || !is_deeper(depth, loop->turn_depth) || (!reentered && !was_running);
	if (is_turn)
		loop->turn_depth = depth;
	else if (!reentered)
		begin_reentry(loop, now);
	end_stretch(thread, loop, LONG_STRETCH, now, now);
	if (reentered && (is_turn || were_turns))
		end_reentry(thread, loop, LONG_STRETCH, now);
}

// Ends a loop, for now (RESTING) or for good (GONE).
OUTLINE void end_loop(struct thread *thread, struct loop *loop, enum place place)
{
	u64 now = bpf_ktime_get_ns();
	move(loop, ON_CPU, now);
	end_stretch(thread, loop, LAST_STRETCH, now, 0);
	if (loop->pulse.reentered)
		end_reentry(thread, loop, LAST_STRETCH, now);
	loop->polling = loop->empty_probe = false;
	loop->pulse.fd = -1;
	loop->pulse.poller = loop->other_poller = 0;
	barrier();
	loop->pulse.place = place;
	if (place == GONE) {
		notify(thread, loop, ENDED, 0, now);
		thread->generation = 0;
	}
}
