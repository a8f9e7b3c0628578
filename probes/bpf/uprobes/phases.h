// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Timing phases. A uprobe on each of uv_run's calls ends one pass and begins the next.
#pragma once
#include "gate.h"

enum phase { NO_PHASE, TIMERS, PENDING, IDLE, PREPARE, POLL, CHECK, CLOSING, PHASE_SLOTS };

#define LOOP_BACKEND_FD 64

// What is timed of one loop in one window.
struct sheet {
	u64 address; // of the uv_loop_t
	u64 frame;   // the stack pointer in its uv_run
	u64 phase;   // under way
	u64 since;   // when that began, by a clock that stands still while the loop waits
	struct histogram passes[PHASE_SLOTS - 1];
};

struct sheet_key {
	u32 slot, generation;
};

// The agent adds a sheet for each loop that it wants timed.
struct {
	MAP_UINT(type, BPF_MAP_TYPE_HASH);
	MAP_UINT(max_entries, 4 * SEATS);
	MAP_TYPE(key, struct sheet_key);
	MAP_TYPE(value, struct sheet);
} sheets SEC(".maps");

// What a hit costs here. It is learned from the quickest pass through a phase that is mostly
// empty, and taken off every pass.
s64 hit_cost;
#define DEAREST_HIT 5000

INLINE void record_pass(struct sheet *sheet, u64 phase, s64 length)
{
	u64 index = phase - 1;
	opaque(index);
	if (index < PHASE_SLOTS - 1)
		record(&sheet->passes[index], length - hit_cost);
}

// Whether the hit is in the loop's own uv_run, not in a nested one such as spawnSync's.
INLINE bool is_own(struct registers *regs, union cookie cookie, struct sheet *sheet, struct loop *loop)
{
	if (!cookie.takes_loop)
		return sheet->frame && (cookie.mark == NO_PHASE ? regs->sp > sheet->frame : regs->sp == sheet->frame);
	u64 address = ARG0(regs);
	if (address != sheet->address && USER(s32, address + LOOP_BACKEND_FD) != loop->pulse.fd)
		return false;
	sheet->address = address;
	sheet->frame = regs->sp;
	return true;
}

INLINE void pass_mark(struct registers *regs, union cookie cookie, struct gate *gate, u64 now)
{
	struct thread *thread = bpf_task_storage_get(&threads, bpf_get_current_task_btf(), NULL, 0);
	struct loop *loop = loop_of(thread);
	if (!loop)
		return;
	struct sheet_key key = {thread->slot, thread->generation};
	struct sheet *sheet = bpf_map_lookup_elem(&sheets, &key);
	if (!sheet || !is_own(regs, cookie, sheet, loop))
		return;

	u64 waited = loop->pulse.waited, woke = loop->pulse.busy_since;
	if (!sheet->since) {
		// The window opened during a pass. Leaving that out would leave out long passes most.
		// A stall that was under way is the exception: the agent knows its whole length.
		if (woke > gate->opened || now - woke <= threshold)
			record_pass(sheet, cookie.after, now - (woke > gate->opened ? woke : gate->opened));
	} else if (sheet->phase == cookie.mark) {
		return;
	} else {
		s64 length = now - waited - sheet->since;
		if (sheet->phase == IDLE && length > 0 && length < (hit_cost ?: DEAREST_HIT))
			hit_cost = length;
		record_pass(sheet, sheet->phase, length);
	}
	sheet->phase = cookie.mark;
	sheet->since = now - waited;
}
