// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Timing the thread pool's jobs. A job is known by the address of its struct uv__work.
#pragma once
#include "window.h"

enum step { SUBMIT, QUEUE_WORK, CANCEL, BEGIN, FINISH };
enum job_kind { FS, DNS, WORK, RANDOM, JOB_KINDS };

// From libuv's ABI: the types of request, and where each holds its job.
enum { UV_FS = 6, UV_WORK, UV_GETADDRINFO, UV_GETNAMEINFO, UV_RANDOM };
enum { REQUEST_TYPE = 8, REQUEST_LOOP = 64, WORK_CALLBACK = 72, FS_JOB = 336, WORK_JOB = 88, LOOKUP_JOB = 72, RANDOM_JOB = 104 };
enum { JOB_LINK = 24 };
enum { UV__WORK_FAST_IO = 1, UV__WORK_SLOW_IO };

#define WORK_SLOTS 32

struct range {
	u64 start, size;
};

// As WorkLayout in Go.
struct work_layout {
	struct range runtime;
	s64 vtable_offset;
	struct range wrapper_vtable;
	s64 function_offset;
};

struct work_count {
	u64 address, jobs; // of a function or a vtable
};

// What is timed of one pool in one window. The agent fills in the first part.
struct pool {
	u64 epoch; // tells this window's jobs from those of every other
	u64 queue, threads; // where libuv's variables are, or zero
	struct work_layout layout;

	u64 submitted, timed;
	s64 unfinished[2]; // of the timed jobs: other jobs, and lookups

	// Since the agent last took them: the deepest queue, and the waits past the threshold.
	u64 peak;
	u64 starved_from, starved_to, longest;

	struct work_count work[WORK_SLOTS];
	struct histogram queued[JOB_KINDS], running[JOB_KINDS];
};

struct {
	MAP_UINT(type, BPF_MAP_TYPE_ARRAY);
	MAP_UINT(map_flags, BPF_F_MMAPABLE);
	MAP_UINT(max_entries, PROBE_SLOTS);
	MAP_TYPE(key, u32);
	MAP_TYPE(value, struct pool);
} pools SEC(".maps");

struct job_key {
	u64 epoch, address;
};

struct job {
	u64 epoch, kind;
	u64 since; // when it was queued, or on a worker when it began
};

struct {
	MAP_UINT(type, BPF_MAP_TYPE_LRU_HASH);
	MAP_UINT(max_entries, 16384);
	MAP_TYPE(key, struct job_key);
	MAP_TYPE(value, struct job);
} queued_jobs SEC(".maps");

struct {
	MAP_UINT(type, BPF_MAP_TYPE_TASK_STORAGE);
	MAP_UINT(map_flags, BPF_F_NO_PREALLOC);
	MAP_TYPE(key, int);
	MAP_TYPE(value, struct job);
} running_jobs SEC(".maps");

INLINE bool within(struct range *range, u64 address)
{
	return address - range->start < range->size;
}

INLINE void count_unfinished(struct pool *pool, u64 kind, s64 change)
{
	__sync_fetch_and_add(kind == DNS ? &pool->unfinished[1] : &pool->unfinished[0], change);
}

// Works out how many jobs have no thread to go to. An empty queue in libuv's memory bounds the
// count, so a job that was lost sight of does not stay in it.
INLINE void note_depth(struct pool *pool)
{
	s64 threads = pool->threads ? USER(u32, pool->threads) : 0;
	if (!threads)
		return;
	if (pool->unfinished[0] > threads + 1 && USER(u64, pool->queue) == pool->queue)
		pool->unfinished[0] = threads + 1;
	s64 others = pool->unfinished[0], lookups = pool->unfinished[1], cap = (threads + 1) / 2ULL;
	s64 held_back = lookups > cap ? lookups - cap : 0, excess = others + lookups - held_back - threads;
	s64 depth = held_back + (excess > 0 ? excess : 0);
	if (depth > (s64)pool->peak)
		pool->peak = depth;
}

// Counts user work by its function, or by its class where a runtime has one function for all.
INLINE void count_work(struct pool *pool, u64 request, u64 function)
{
	struct work_layout *layout = &pool->layout;
	u64 vtable = USER(u64, request + layout->vtable_offset);
	if (within(&layout->runtime, function) && within(&layout->runtime, vtable))
		function = within(&layout->wrapper_vtable, vtable) ? USER(u64, request + layout->function_offset) : vtable;
	for (int i = 0; i < WORK_SLOTS; i++) {
		if (!pool->work[i].address)
			pool->work[i].address = function;
		if (pool->work[i].address == function) {
			pool->work[i].jobs++;
			return;
		}
	}
}

INLINE enum job_kind kind_of(u64 loop, u64 job, u32 class)
{
	if (class == UV__WORK_FAST_IO)
		return FS;
	if (class == UV__WORK_SLOW_IO)
		return DNS;
	u64 request = job - RANDOM_JOB;
	return USER(u32, request + REQUEST_TYPE) == UV_RANDOM && USER(u64, request + REQUEST_LOOP) == loop ? RANDOM : WORK;
}

INLINE void submit(struct registers *regs, enum step step, struct pool *pool, u64 now)
{
	struct job_key key = {pool->epoch, ARG1(regs) + (step == QUEUE_WORK ? WORK_JOB : 0)};
	struct job job = {pool->epoch, step == QUEUE_WORK ? WORK : kind_of(ARG0(regs), key.address, ARG2(regs)), now};
	if (job.kind == WORK) {
		u64 request = key.address - WORK_JOB;
		u64 function = step == QUEUE_WORK ? ARG2(regs) : USER(u64, request + WORK_CALLBACK);
		if (!function) // libuv refuses it
			return;
		count_work(pool, request, function);
	}
	long error = bpf_map_update_elem(&queued_jobs, &key, &job, 0);
	if (error)
		return;
	__sync_fetch_and_add(&pool->timed, 1);
	count_unfinished(pool, job.kind, 1);
	note_depth(pool);
}

// Takes a job out of the queue. Returns false if it was not timed going in.
INLINE bool dequeue(struct pool *pool, u64 address, struct job *job)
{
	struct job_key key = {pool->epoch, address};
	struct job *queued = bpf_map_lookup_elem(&queued_jobs, &key);
	if (!queued)
		return false;
	*job = *queued;
	return !bpf_map_delete_elem(&queued_jobs, &key);
}

INLINE void cancel(struct pool *pool, u64 request)
{
	u32 type = USER(u32, request + REQUEST_TYPE);
	u64 offset = type == UV_FS ? FS_JOB : type == UV_WORK ? WORK_JOB : type == UV_RANDOM ? RANDOM_JOB : LOOKUP_JOB;
	struct job job;
	bool timed = dequeue(pool, request + offset, &job);
	if (timed)
		count_unfinished(pool, job.kind, -1);
}

INLINE u64 job_at_begin(struct registers *regs, union cookie cookie)
{
	if (!cookie.link_register)
		return ARG0(regs);
	u64 *saved = (u64 *)regs, link;
	opaque(saved);
	bpf_probe_read_kernel(&link, sizeof(link), saved + cookie.link_register - 1);
	return link - JOB_LINK;
}

INLINE void begin(struct pool *pool, u64 address, u64 now)
{
	struct job job;
	bool timed = dequeue(pool, address, &job);
	if (!timed)
		return;
	s64 wait = now - job.since;
	record_shared(&pool->queued[job.kind % JOB_KINDS], wait);
	if (wait > (s64)threshold) {
		if (wait > (s64)pool->longest)
			pool->longest = wait;
		pool->starved_to = now;
		barrier();
		if (!pool->starved_from)
			pool->starved_from = job.since;
	}

	struct job *running = bpf_task_storage_get(&running_jobs, bpf_get_current_task_btf(), NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	job.since = now;
	if (running)
		*running = job;
	else
		count_unfinished(pool, job.kind, -1);
}

INLINE void finish(struct pool *pool, u64 now)
{
	struct job *job = bpf_task_storage_get(&running_jobs, bpf_get_current_task_btf(), NULL, 0);
	if (!job || job->epoch != pool->epoch)
		return;
	job->epoch = 0;
	record_shared(&pool->running[job->kind % JOB_KINDS], now - job->since);
	count_unfinished(pool, job->kind, -1);
}
