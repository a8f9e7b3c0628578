// SPDX-License-Identifier: MIT OR GPL-2.0-only
// A probe window admits the hits of one process's uprobes, until they exceed a rate limit.
#pragma once
#include "../histogram.h"

// How many processes can have their phases timed at once, and how many their jobs.
#define PROBE_SLOTS 32

// The rate limit is a token bucket, which holds what it earns in so many nanoseconds.
#define MAX_BURST 1000000000

enum window_state {
	CLOSED,
	OPEN,
	EXHAUSTED, // nothing new is timed, and the agent has been told to detach
};

struct window {
	u64 state;
	u64 opened, exhausted;
	u64 interval;   // one admission in so many nanoseconds
	u64 used_until; // the bucket's tokens are used up to this time
	u64 hits;       // admitted or not
};

// The first PROBE_SLOTS windows are for jobs, the rest for phases.
struct {
	MAP_UINT(type, BPF_MAP_TYPE_ARRAY);
	MAP_UINT(map_flags, BPF_F_MMAPABLE);
	MAP_UINT(max_entries, 2 * PROBE_SLOTS);
	MAP_TYPE(key, u32);
	MAP_TYPE(value, struct window);
} windows SEC(".maps");

// The numbers of the windows that have just been exhausted.
struct {
	MAP_UINT(type, BPF_MAP_TYPE_RINGBUF);
	MAP_UINT(max_entries, 1 << 16);
} exhausted_windows SEC(".maps");

const volatile u64 threshold;

// What the agent attaches to each uprobe.
union cookie {
	u64 all;
	struct {
		u8 window;
		u8 weight;        // how many hits this one counts as
		u8 mark;          // the phase that begins, or the step in a job's life
		u8 after;         // the phase that comes before
		u8 takes_loop;    // the first argument is the loop
		u8 link_register; // which register, from 1, holds the link of a job that begins
	};
};

// The registers of a probed thread, as the kernel's ABI lays them out.
#if defined(__TARGET_ARCH_x86)
struct registers {
	u64 others[12], dx, si, di, orig_ax, ip, cs, flags, sp;
};
#define ARG0(r) ((r)->di)
#define ARG1(r) ((r)->si)
#define ARG2(r) ((r)->dx)
#elif defined(__TARGET_ARCH_arm64)
struct registers {
	u64 x[31], sp;
};
#define ARG0(r) ((r)->x[0])
#define ARG1(r) ((r)->x[1])
#define ARG2(r) ((r)->x[2])
#endif

// Reads the probed process's memory. Yields zero if that fails.
#define USER(type, address)                                                    \
	({                                                                     \
		type value_;                                                   \
		bpf_probe_read_user(&value_, sizeof(value_), (void *)(address)); \
		value_;                                                        \
	})

// Counts a hit, and returns its window unless that is closed.
INLINE struct window *hit(union cookie cookie)
{
	u32 number = cookie.window;
	struct window *window = bpf_map_lookup_elem(&windows, &number);
	if (!window)
		return NULL;
	__sync_fetch_and_add(&window->hits, cookie.weight);
	return window->state == CLOSED ? NULL : window;
}

// Takes admissions from an open window's bucket, and tells the agent when that is empty.
INLINE void charge(struct window *window, u32 number, u64 admissions, u64 now)
{
	if ((s64)(now - window->used_until) > MAX_BURST)
		window->used_until = now - MAX_BURST;
	window->used_until += admissions * window->interval;
	if ((s64)(window->used_until - now) <= 0)
		return;
	u32 *notice = bpf_ringbuf_reserve(&exhausted_windows, sizeof(*notice), 0);
	if (!notice)
		return; // the next hit tries again
	window->exhausted = now;
	barrier();
	window->state = EXHAUSTED;
	*notice = number;
	bpf_ringbuf_submit(notice, 0);
}
