// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The fields of the kernel's structures that the probes read. The loader finds each by name.
#pragma once
#include "bpf.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

#if defined(__TARGET_ARCH_x86)
struct pt_regs {
	unsigned long di, r10, orig_ax, sp;
};
#define SYSCALL_PREFIX "__x64_sys_"
#define syscall_number(r) ((s32)(r)->orig_ax)
#define syscall_arg0(r) ((r)->di)
#define syscall_arg3(r) ((r)->r10)
#define NR_FUTEX 202
#define NR_EPOLL_CREATE1 291
#define is_epoll_wait(nr) ((nr) == 232 || (nr) == 281 || (nr) == NR_EPOLL_PWAIT2)
// read, write, readv, writev, sendfile, sendto to recvmsg, splice, recvmmsg, sendmmsg
#define is_transfer(nr) \
	((nr) == 0 || (nr) == 1 || (nr) == 19 || (nr) == 20 || (nr) == 40 || ((nr) >= 44 && (nr) <= 47) || (nr) == 275 || (nr) == 299 || (nr) == 307)
#elif defined(__TARGET_ARCH_arm64)
struct pt_regs {
	u64 regs[31], sp, orig_x0;
	s32 syscallno;
};
#define SYSCALL_PREFIX "__arm64_sys_"
#define syscall_number(r) ((r)->syscallno)
#define syscall_arg0(r) ((r)->orig_x0)
#define syscall_arg3(r) ((r)->regs[3])
#define NR_FUTEX 98
#define NR_EPOLL_CREATE1 20
#define is_epoll_wait(nr) ((nr) == 22 || (nr) == NR_EPOLL_PWAIT2)
#define is_transfer(nr) \
	(((nr) >= 63 && (nr) <= 66) || (nr) == 71 || (nr) == 206 || (nr) == 207 || (nr) == 211 || (nr) == 212 || (nr) == 76 || (nr) == 243 || (nr) == 269)
#endif

struct upid {
	int nr;
	struct pid_namespace *ns;
};

struct pid {
	unsigned int level;
	struct upid numbers[1];
};

struct qstr {
	const unsigned char *name;
};

struct dentry {
	struct qstr d_name;
};

struct path {
	struct dentry *dentry;
};

struct file {
	struct path f_path;
};

struct fdtable {
	unsigned int max_fds;
	struct file **fd;
};

struct files_struct {
	struct fdtable *fdt;
	unsigned int next_fd;
};

struct cfs_rq {
	int throttle_count;
	u64 throttled_clock_pelt_time;
};

struct sched_entity {
	struct cfs_rq *cfs_rq;
};

struct task_struct {
	unsigned int __state;
	unsigned int flags, ptrace;
	int pid, tgid;
	u64 start_time, start_boottime, self_exec_id;
	char comm[16];
	struct task_struct *group_leader, *real_parent;
	struct pid *thread_pid;
	struct files_struct *files;
	struct sched_entity se;
	unsigned long jobctl;
	struct bpf_local_storage *bpf_storage;
};

struct bpf_iter_meta {
	struct seq_file *seq;
};

struct bpf_iter__task {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
};

struct syscall_trace_enter {
	unsigned long args[6];
};

struct syscall_trace_exit {
	long ret;
};

#pragma clang attribute pop

enum {
	TASK_STOPPED = 0x4,
	TASK_TRACED = 0x8,
	TASK_FROZEN = 0x8000, // cgroup v1's freezer, from 6.1
	PF_EXITING = 0x4,
	PF_FROZEN = 0x10000, // cgroup v1's freezer, before 6.1
	PF_KTHREAD = 0x200000,
	JOBCTL_TRAP_FREEZE = 1 << 23, // cgroup v2's freezer
	EINTR = 4,
	NR_EPOLL_PWAIT2 = 441,
};

// Returns the open file behind one of the task's descriptors, as an identity to compare.
INLINE u64 file_of(struct task_struct *task, s32 fd)
{
	struct fdtable *table = task->files->fdt;
	if ((u32)fd >= table->max_fds)
		return 0;
	struct file **files = table->fd;
	return (u64)READ(files[(u32)fd]);
}

INLINE bool is_poller(u64 file)
{
	struct dentry *dentry = READ(((struct file *)file)->f_path.dentry);
	u64 *name = (u64 *)READ(dentry->d_name.name);
	return READ(*name) == 0x6f70746e6576655b; // "[eventpo"
}
