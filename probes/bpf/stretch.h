// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Busy stretches: accounting for their time, ending them, and telling the agent of long ones.
#pragma once
#include "histogram.h"

const volatile u64 threshold;
u64 dropped_notices;

struct {
	MAP_UINT(type, BPF_MAP_TYPE_RINGBUF);
	MAP_UINT(max_entries, 1 << 20);
	MAP_TYPE(value, struct notice);
} notices SEC(".maps");

// Returns a notice to fill and submit, or NULL if there is no room.
INLINE struct notice *new_notice(enum notice_kind kind)
{
	struct notice *notice = bpf_ringbuf_reserve(&notices, sizeof(*notice), 0);
	if (!notice) {
		__sync_fetch_and_add(&dropped_notices, 1);
		return NULL;
	}
	notice->kind = kind;
	return notice;
}

OUTLINE void notify(struct thread *thread, struct loop *loop, enum notice_kind kind, u64 start, u64 end)
{
	struct notice *notice = new_notice(kind);
	if (!notice)
		return;
	notice->slot = thread->slot;
	notice->generation = thread->generation;
	notice->before_attach = loop->pulse.before_attach;
	notice->start = start;
	notice->end = end;
	notice->off_cpu = loop->open;
	bpf_ringbuf_submit(notice, 0);
}

OUTLINE void add_up_off_cpu(struct loop *loop)
{
	loop->pulse.denied += loop->open.in[PREEMPTED] + loop->open.in[THROTTLED];
	UNROLL
	for (int i = 0; i < OFF_CPU_PLACES; i++)
		loop->total.in[i] += loop->open.in[i];
	if (loop->open.in[BLOCKED]) {
		UNROLL
		for (int i = 0; i < SYSCALLS; i++)
			loop->total.blocked[i] += loop->open.blocked[i];
	}
}

// Ends the open stretch at the time `now`, and opens the next at `next`, or none for zero.
INLINE void end_stretch(struct thread *thread, struct loop *loop, enum notice_kind kind, u64 now, u64 next)
{
	u64 start = loop->pulse.busy_since;
	// The agent adds the open stretch to the ended ones, and must never see one as both.
	loop->pulse.busy_since = next;
	barrier();
	if (!start)
		return;

	bool stopped = loop->stop_stretch == start;
	s64 length = (stopped ? loop->stop_time : now) - start;
	u64 reentered = loop->pulse.reentered;
	if (reentered && (start == reentered || loop->in_callback == reentered)) {
		loop->stretches.sum += length; // the rest is left to end_reentry
	} else {
		if (!stopped || length > 0)
			record(&loop->stretches, length);
		if (!stopped && length > (s64)threshold)
			notify(thread, loop, kind, start, now);
	}
	if (loop->left_cpu) {
		if (!stopped)
			add_up_off_cpu(loop);
		__builtin_memset(&loop->open, 0, sizeof(loop->open));
		loop->left_cpu = false;
	}
	loop->pulse.nested_waits = 0;
	loop->pulse.before_attach = false;
}

// Moves the thread to another place, and charges the time since its last move to the one it leaves.
INLINE void move(struct loop *loop, enum place to, u64 now)
{
	u64 from = loop->pulse.place;
	s64 spent = now - loop->pulse.since;
	if (spent < 0)
		spent = 0;
	loop->pulse.since = now;
	barrier();
	loop->pulse.place = to;
	barrier();

	if (from == WAITING) {
		loop->pulse.waited += spent;
		loop->pulse.busy_since = now;
	} else if (from < OFF_CPU_PLACES) {
		loop->open.in[from] += spent;
		if (from == BLOCKED)
			loop->open.blocked[loop->pulse.syscall % SYSCALLS] += spent;
		loop->left_cpu = true;
	}
}
