// SPDX-License-Identifier: MIT OR GPL-2.0-only
// A worker's sleep on a futex that the agent has named is a park, and counts as waiting.
// probes/park.go shows a park that is still under way as settle_park will book it.
#pragma once
#include "kernel.h"
#include "stretch.h"

// A condition variable of glibc's has two futexes side by side, and uses them in turn.
#define FUTEX_SIZE 4

INLINE bool is_park(struct loop *loop, s32 number, u64 address)
{
	return number == NR_FUTEX && loop->park.futex && address - loop->park.futex + FUTEX_SIZE <= 2 * FUTEX_SIZE;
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
