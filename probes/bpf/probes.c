// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The programs that the agent attaches. The epoll calls have two sets, fentry and tracepoint,
// over one body. None changes anything in a watched process.
#include "poll.h"
#include "scan.h"
#include "tracers.h"

// The kernel lends its tracing helpers only to programs under a GPL-compatible licence.
char licence[] SEC("license") = "Dual MIT/GPL";

// Whether the processes that the agent starts are chosen.
const volatile bool watch_children;

// All three calls go through this function, whereas their own have ambiguous names in BTF. It is
// handed a deadline, so the timeout that was asked for comes from the registers.
SEC("fentry/do_epoll_wait")
int fentry_poll(void *args)
{
	struct pt_regs *regs = bpf_task_pt_regs(bpf_get_current_task_btf());
	s32 number = syscall_number(regs);
	u64 timeout = syscall_arg3(regs);
	if (!is_epoll_wait(number)) // a 32-bit program
		return 0;
	return enter_poller(syscall_arg0(regs), number == NR_EPOLL_PWAIT2 ? from_timespec(timeout) : from_milliseconds(timeout));
}

SEC("fexit/do_epoll_wait")
int fexit_poll(u64 *args)
{
	return leave_poller((s32)args[4]);
}

// epoll_create1 has an ambiguous name too, and may have its helper inlined. It calls this function
// just after it has taken the lowest free descriptor.
SEC("fexit/anon_inode_getfile")
int fexit_open(u64 *args)
{
	struct task_struct *task = bpf_get_current_task_btf();
	if (syscall_number(bpf_task_pt_regs(task)) != NR_EPOLL_CREATE1)
		return 0;
	return open_poller(task->files->next_fd - 1, args[4]);
}

SEC("fentry/" SYSCALL_PREFIX "close")
int fentry_close(struct pt_regs **args)
{
	return close_descriptor(syscall_arg0(args[0]));
}

// A tracepoint program that returns zero would hide the event from perf's own users.
#define PASS_ON 1

SEC("tracepoint")
int trace_poll(struct syscall_trace_enter *call)
{
	enter_poller(call->args[0], from_milliseconds(call->args[3]));
	return PASS_ON;
}

SEC("tracepoint")
int trace_poll_timespec(struct syscall_trace_enter *call)
{
	enter_poller(call->args[0], from_timespec(call->args[3]));
	return PASS_ON;
}

SEC("tracepoint")
int trace_return(struct syscall_trace_exit *call)
{
	leave_poller(call->ret);
	return PASS_ON;
}

SEC("tracepoint")
int trace_open(struct syscall_trace_exit *call)
{
	open_poller(call->ret, file_of(bpf_get_current_task_btf(), call->ret));
	return PASS_ON;
}

SEC("tracepoint")
int trace_close(struct syscall_trace_enter *call)
{
	close_descriptor(call->args[0]);
	return PASS_ON;
}

// Runs for every syscall on the host, so it is attached only for moments.
SEC("tp_btf/sys_exit")
int count_transfer(u64 *args)
{
	struct loop *loop = loop_of(thread_of(bpf_get_current_task_btf()));
	if (!loop || (s64)args[1] <= 0)
		return 0;
	s32 number = syscall_number((struct pt_regs *)args[0]);
	loop->pulse.transfers += is_transfer(number);
	return 0;
}

SEC("tp_btf/sched_switch")
int on_switch(u64 *args)
{
	notice_tracer((struct task_struct *)args[1], (u8)args[0]);
	switch_out((struct task_struct *)args[1], (u8)args[0]);
	switch_in((struct task_struct *)args[2]);
	return 0;
}

SEC("tp_btf/sched_wakeup")
int on_wakeup(struct task_struct **args)
{
	wake(args[0]);
	return 0;
}

SEC("tp_btf/sched_process_fork")
int on_fork(struct task_struct **args)
{
	struct task_struct *parent = args[0], *child = args[1];
	bool is_thread = child->tgid == parent->tgid;
	if (!is_thread)
		inherit_tag(parent, child);
	if (watch_everything)
		return 0;
	struct thread *thread = thread_of(parent);
	enum reach reach = thread ? thread->reach : NOT_CHOSEN;
	if (watch_children && parent->tgid == agent_pid && !is_thread)
		reach = DESCENDANTS;
	if (reach == DESCENDANTS || (reach == PROCESS && is_thread)) {
		thread = new_thread(child);
		if (thread)
			thread->reach = reach;
	}
	return 0;
}

INLINE int leave_program(struct task_struct *task)
{
	struct thread *thread = thread_of(task);
	if (!thread)
		return 0;
	thread->dismissed = false;
	struct loop *loop = loop_of(thread);
	if (loop)
		end_loop(thread, loop, GONE);
	return 0;
}

SEC("tp_btf/sched_process_exec")
int on_exec(struct task_struct **args)
{
	drop_tag(args[0]);
	return leave_program(args[0]);
}

SEC("tp_btf/sched_process_exit")
int on_exit(struct task_struct **args)
{
	return leave_program(args[0]);
}

// Writes the id of every watched process.
SEC("iter/task")
int scan(struct bpf_iter__task *at)
{
	struct task_struct *task = at->task;
	if (!task)
		return 0;
	bool watched = scan_task(task);
	if (watched && task->pid == task->tgid) {
		u32 pid = visible_id(task);
		bpf_seq_write(at->meta->seq, &pid, sizeof(pid));
	}
	return 0;
}
