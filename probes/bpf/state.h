// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What the probes keep, and share with the agent. Times are CLOCK_MONOTONIC nanoseconds.
#pragma once
#include "bpf.h"

// Where a loop's thread is. The places before ON_CPU are busy time off the CPU.
enum place {
	PREEMPTED,
	THROTTLED,
	STOPPED,
	PAGING,
	BLOCKED,
	ON_CPU,
	WAITING, // asleep in its poller, or parked
	RESTING, // its poller is closed; it may open another
	GONE,    // exited, or replaced by exec
};

#define OFF_CPU_PLACES ON_CPU
#define BUCKETS 274
// A loop's blocked time is kept for this many syscalls. The last entry takes all further ones.
#define SYSCALLS 16

struct histogram {
	u64 counts[BUCKETS];
	u64 sum, max;
};

// Busy time off the CPU. What is left of the busy time was on it.
struct off_cpu {
	u64 in[OFF_CPU_PLACES];
	u64 blocked[SYSCALLS]; // in[BLOCKED], by the index of loop.syscalls
};

// What changes as a loop turns. Only the loop's own thread writes it, or the scheduler while
// that thread is off the CPU.
struct pulse {
	u64 busy_since; // start of the open stretch, or zero
	u64 reentered;  // start of the stretch that loop.reentry is about, or zero
	u64 since;      // when the thread last left a CPU, was woken or began to rest
	u32 place;
	u32 syscall; // while BLOCKED, an index of loop.syscalls
	u64 polls;
	u64 reprobes; // blocking polls straight after an empty one with a zero timeout
	u64 transfers; // reads and writes that moved data, while those are counted
	u64 waited;
	u64 denied;       // time preempted or throttled, in all ended stretches
	u64 nested_waits; // blocking polls of another poller in the open stretch
	u64 poller;       // the open file, or zero before the first poll of a hung loop
	s32 fd;
	u32 before_attach; // the open stretch began before it was watched
};

// What the agent says of a worker's sleeps. Each is known by its pulse.since.
struct park {
	u64 return_address, offset; // a sleep on a futex is a park if it has this so far up its stack
	u64 first;                  // a park that began before that was known
	u64 overdue, overdue_at;    // a park that is busy time from then on
};

// A stretch in which the loop's own poller was polled from deeper in the stack. Either a callback
// made that poll, and the stretch goes on, or the loop is now run from there. Only a stack can tell,
// so the polls count as turns, and this keeps what is needed to take them back.
struct reentry {
	u64 first_poll; // from deeper
	u32 before_attach;
	struct off_cpu until_first_poll;
	// The loop's totals at the start.
	u64 busy, waited;
	struct off_cpu total;
};

// Which thread a loop belongs to.
struct owner {
	u32 pid, tid; // in the agent's PID namespace
	u32 kernel_pid, kernel_tid;
	u64 exec_id;
	u64 process_start; // CLOCK_BOOTTIME
	u64 thread_start;
	u64 found;
	u8 comm[16];
};

struct loop {
	// Written by the agent. A new generation parts the slot from its thread. The stretch that
	// began at stop_stretch ran on after its loop had stopped, at stop_time.
	u32 generation;
	u32 taken;
	u64 stop_stretch, stop_time;
	// Its verdict on a reentry, by the start: a callback made the polls, or they were turns.
	u64 in_callback, in_turns;
	u32 only_turns; // no stack will ever tell

	struct pulse pulse;

	bool polling;     // between the entry to a poll and its return
	bool empty_probe; // the last poll had a zero timeout and found nothing
	bool left_cpu;    // the open stretch has time off the CPU
	s64 timeout;      // of the poll under way; negative for none
	u64 deadline;
	u64 zero, finite, infinite;
	u64 by_event, by_timeout, by_signal;
	u64 events;

	u64 depth;        // the user stack pointer in the poller
	u64 turn_depth, last_depth; // the same at the last poll that was surely a turn, and at the last of all
	u64 other_poller; // the one before this, or the nested one that a hung loop was found in
	u64 run_queue, throttle_clock;
	u32 poll_syscall; // during a reentry, the index in syscalls of the call that it waits in

	struct owner owner;
	u32 syscalls[SYSCALLS]; // each number plus one
	struct off_cpu open, total;
	struct histogram stretches, asked, lateness;
	struct park park; // written by the agent
	struct reentry reentry;
};

// How far the choice of a process reaches.
enum reach { NOT_CHOSEN, PROCESS, DESCENDANTS };

struct thread {
	u32 slot, generation;
	u64 shared_poller; // the poll under way is on this shared poller
	u64 opened;        // when the agent was last told that it had opened a poller
	u8 reach;
	bool dismissed;
	bool refused; // already counted as finding no free slot
};

enum notice_kind {
	FOUND,
	LONG_STRETCH,
	LAST_STRETCH, // a long one that its loop's end cut off
	ENDED,
	OPENED, // a thread that runs no loop has opened a poller
};

struct notice {
	u32 kind;
	u32 slot, generation;
	u32 before_attach;
	u64 start, end;
	u32 pid, tid; // for OPENED
	s32 fd;
	struct off_cpu off_cpu;
};

struct shared_key {
	u64 kernel_pid, exec_id, poller;
};

struct shared_counts {
	u64 polls, wakeups, events;
};

struct thread_key {
	u64 kernel_tid, start;
};

struct {
	MAP_UINT(type, BPF_MAP_TYPE_TASK_STORAGE);
	MAP_UINT(map_flags, BPF_F_NO_PREALLOC);
	MAP_TYPE(key, int);
	MAP_TYPE(value, struct thread);
} threads SEC(".maps");

// The agent maps the loops into its memory, so reading one takes no syscall.
struct {
	MAP_UINT(type, BPF_MAP_TYPE_ARRAY);
	MAP_UINT(map_flags, BPF_F_MMAPABLE);
	MAP_UINT(max_entries, 1);
	MAP_TYPE(key, u32);
	MAP_TYPE(value, struct loop);
} loops SEC(".maps");

INLINE struct loop *loop_of(struct thread *thread)
{
	if (!thread || !thread->generation)
		return NULL;
	struct loop *loop = bpf_map_lookup_elem(&loops, &thread->slot);
	return loop && loop->generation == thread->generation ? loop : NULL;
}
