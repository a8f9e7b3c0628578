// SPDX-License-Identifier: MIT OR GPL-2.0-only
// A worker's sleep from a call that the agent has marked is a park, and counts as waiting.
// probes/park.go shows a park that is still under way as settle_park will book it.
#pragma once
#include "kernel.h"
#include "stretch.h"

// The bits above are arm64's signature of a return address.
#define ADDRESS_MASK ((1ULL << 48) - 1)

// The thread must be the current one.
INLINE bool is_park(struct loop *loop, s32 number, u64 sp)
{
	if (number != NR_FUTEX || !loop->park.return_address)
		return false;
	u64 word = 0;
	bpf_probe_read_user(&word, sizeof(word), (void *)(sp + loop->park.offset));
	return (word & ADDRESS_MASK) == loop->park.return_address;
}

// Books what the agent has said of the sleep that is about to end.
OUTLINE void settle_park(struct thread *thread, struct loop *loop)
{
	u64 since = loop->pulse.since;
	if (loop->pulse.place == BLOCKED && since == loop->park.first) {
		end_stretch(thread, loop, LONG_STRETCH, since, 0);
		loop->pulse.place = WAITING;
	}
	if (loop->pulse.place == WAITING && since == loop->park.overdue)
		move(loop, BLOCKED, loop->park.overdue_at);
}
