// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Timing phases. A uprobe on each of uv_run's calls ends one pass and begins the next.
#pragma once
#include "window.h"

enum phase { NO_PHASE, TIMERS, PENDING, IDLE, PREPARE, POLL, CHECK, CLOSING, PHASE_SLOTS };

#define LOOP_BACKEND_FD 64

// What is timed of one loop in one window.
struct phase_times {
	u64 address; // of the uv_loop_t
	u64 frame;   // the stack pointer in its uv_run
	u64 phase;   // under way
	u64 since;   // when that began, by a clock that stands still while the loop waits
	u64 denied;  // the loop's time preempted or throttled, as of then
	struct histogram passes[PHASE_SLOTS - 1];
	u64 held_up[PHASE_SLOTS - 1]; // the part of the passes that went to long waits for a CPU
};

struct loop_key {
	u32 slot, generation;
};

// The agent adds an entry for each loop that it wants timed.
struct {
	MAP_UINT(type, BPF_MAP_TYPE_HASH);
	MAP_UINT(max_entries, 4 * PROBE_SLOTS);
	MAP_TYPE(key, struct loop_key);
	MAP_TYPE(value, struct phase_times);
} timed_loops SEC(".maps");

// What a hit costs here. It is learned from the quickest pass through a phase that is mostly
// empty, and taken off every pass.
s64 hit_cost;
#define MAX_HIT_COST 5000

// A wait for a CPU that is longer than this is an accident, and no trait of its phase.
#define LONG_CPU_WAIT 500000

INLINE void record_pass(struct phase_times *times, u64 phase, s64 length, s64 denied)
{
	u64 index = phase - 1;
	opaque(index);
	if (index >= PHASE_SLOTS - 1)
		return;
	if (denied > LONG_CPU_WAIT && length <= (s64)threshold)
		times->held_up[index] += denied;
	record(&times->passes[index], length - hit_cost);
}

// Whether the hit is in the loop's own uv_run, not in a nested one such as spawnSync's.
INLINE bool is_own(struct registers *regs, union cookie cookie, struct phase_times *times, struct loop *loop)
{
	if (!cookie.takes_loop)
		return times->frame && (cookie.mark == NO_PHASE ? regs->sp > times->frame : regs->sp == times->frame);
	u64 address = ARG0(regs);
	return address == times->address || USER(s32, address + LOOP_BACKEND_FD) == loop->pulse.fd;
}

INLINE void pass_mark(struct registers *regs, union cookie cookie, struct window *window, u64 now)
{
	struct thread *thread = bpf_task_storage_get(&threads, bpf_get_current_task_btf(), NULL, 0);
	struct loop *loop = loop_of(thread);
	if (!loop)
		return;
	struct loop_key key = {thread->slot, thread->generation};
	struct phase_times *times = bpf_map_lookup_elem(&timed_loops, &key);
	if (!times || !is_own(regs, cookie, times, loop))
		return;
	if (cookie.takes_loop) {
		times->address = ARG0(regs);
		times->frame = regs->sp;
	}

	u64 waited = loop->pulse.waited, woke = loop->pulse.busy_since;
	u64 denied = loop->pulse.denied + loop->open.in[PREEMPTED] + loop->open.in[THROTTLED];
	if (!times->since) {
		// The window opened during a pass. Leaving that out would leave out long passes most.
		// A stall that was under way is the exception: the agent knows its whole length.
		if (woke > window->opened || now - woke <= threshold)
			record_pass(times, cookie.after, now - (woke > window->opened ? woke : window->opened), 0);
	} else if (times->phase == cookie.mark) {
		return;
	} else {
		s64 length = now - waited - times->since;
		if (times->phase == IDLE && length > 0 && length < (hit_cost ?: MAX_HIT_COST))
			hit_cost = length;
		record_pass(times, times->phase, length, denied - times->denied);
	}
	times->phase = cookie.mark;
	times->since = now - waited;
	times->denied = denied;
}
