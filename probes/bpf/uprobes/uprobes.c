// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The programs behind the uprobes on libuv. None changes anything in a watched process.
#include "../tracers.h"
#include "jobs.h"
#include "phases.h"

char licence[] SEC("license") = "Dual MIT/GPL";

// These put the types into the object, for the Go that is generated from it.
enum window_state some_state;
enum step some_step;

SEC("uprobe")
int on_phase(struct registers *regs)
{
	union cookie cookie = {bpf_get_attach_cookie(regs)};
	struct window *window = hit(cookie);
	if (!window || window->state != OPEN)
		return 0;
	u64 now = bpf_ktime_get_ns();
	pass_mark(regs, cookie, window, now);
	charge(window, cookie.window, cookie.weight, now);
	return 0;
}

// An exhausted window still follows the jobs that it has admitted, however long they take, and counts
// those that it turns away.
SEC("uprobe")
int on_job(struct registers *regs)
{
	union cookie cookie = {bpf_get_attach_cookie(regs)};
	u32 number = cookie.window;
	struct window *window = hit(cookie);
	struct pool *pool = bpf_map_lookup_elem(&pools, &number);
	if (!window || !pool)
		return 0;
	u64 now = bpf_ktime_get_ns();
	switch (cookie.mark) {
	case SUBMIT:
	case QUEUE_WORK:
		__sync_fetch_and_add(&pool->submitted, 1);
		if (window->state == OPEN) {
			submit(regs, cookie.mark, pool, now);
			charge(window, number, 1, now);
		}
		break;
	case CANCEL:
		cancel(pool, ARG0(regs));
		break;
	case BEGIN:
		begin(pool, job_at_begin(regs, cookie), now);
		break;
	case FINISH:
		finish(pool, now);
	}
	return 0;
}

struct traced_thread {
	struct tag tag;
	u32 process; // the kernel's id of it
	u32 stopped;
} *some_traced_thread;

// Writes a record for each traced thread of a tagged process.
SEC("iter/task")
int list_traced(struct bpf_iter__task *at)
{
	struct task_struct *task = at->task;
	if (!task || !task->ptrace || task->flags & PF_EXITING)
		return 0;
	struct tag *tag = tag_of(task);
	if (!tag)
		return 0;
	struct traced_thread thread = {*tag, task->tgid, (task->__state & TASK_TRACED) != 0};
	bpf_seq_write(at->meta->seq, &thread, sizeof(thread));
	return 0;
}
