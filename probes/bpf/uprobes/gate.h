// SPDX-License-Identifier: MIT OR GPL-2.0-only
// A gate admits the hits of one process's uprobes, for as long as they stay within an allowance.
#pragma once
#include "../histogram.h"

// How many processes can have their phases timed at once, and how many their jobs.
#define SEATS 32

// How much unused allowance a gate can save up, as the time that it takes to earn.
#define SAVINGS 1000000000

enum gate_state {
	SHUT,
	OPEN,
	SPENT, // nothing new is timed, and the agent has been told to detach
};

struct gate {
	u64 state;
	u64 opened, spent;
	u64 pace;    // the allowance: one admission in so many nanoseconds
	u64 paid_to; // the time up to which it has been used
	u64 hits;    // admitted or not
};

// The first SEATS gates are for jobs, the rest for phases.
struct {
	MAP_UINT(type, BPF_MAP_TYPE_ARRAY);
	MAP_UINT(map_flags, BPF_F_MMAPABLE);
	MAP_UINT(max_entries, 2 * SEATS);
	MAP_TYPE(key, u32);
	MAP_TYPE(value, struct gate);
} gates SEC(".maps");

// The numbers of the gates that have just been spent.
struct {
	MAP_UINT(type, BPF_MAP_TYPE_RINGBUF);
	MAP_UINT(max_entries, 1 << 16);
} spent_gates SEC(".maps");

const volatile u64 threshold;

// What the agent attaches to each uprobe.
union cookie {
	u64 all;
	struct {
		u8 gate;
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

static long (*const map_update_elem)(void *map, const void *key, const void *value, u64 flags) = (void *)2;
static u64 (*const get_attach_cookie)(void *context) = (void *)174;

// Reads the probed process's memory. Yields zero if that fails.
#define USER(type, address)                                                    \
	({                                                                     \
		type value_;                                                   \
		bpf_probe_read_user(&value_, sizeof(value_), (void *)(address)); \
		value_;                                                        \
	})

// Counts a hit, and returns its gate unless that is shut.
INLINE struct gate *hit(union cookie cookie)
{
	u32 number = cookie.gate;
	struct gate *gate = bpf_map_lookup_elem(&gates, &number);
	if (!gate)
		return NULL;
	__sync_fetch_and_add(&gate->hits, cookie.weight);
	return gate->state == SHUT ? NULL : gate;
}

// Takes admissions from an open gate's allowance.
INLINE void charge(struct gate *gate, u32 number, u64 admissions, u64 now)
{
	if ((s64)(now - gate->paid_to) > SAVINGS)
		gate->paid_to = now - SAVINGS;
	gate->paid_to += admissions * gate->pace;
	if ((s64)(gate->paid_to - now) <= 0)
		return;
	u32 *news = bpf_ringbuf_reserve(&spent_gates, sizeof(*news), 0);
	if (!news)
		return; // the next hit tries again
	gate->spent = now;
	barrier();
	gate->state = SPENT;
	*news = number;
	bpf_ringbuf_submit(news, 0);
}
