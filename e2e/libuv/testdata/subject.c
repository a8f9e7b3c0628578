// A libuv program that spends known times in each phase and fills its pool, as its input tells it.
// After each command it prints "done COMMAND" and, as JSON, what it has measured itself.
#include <linux/userfaultfd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <uv.h>

// A round goes through these in order. Pending callbacks run in two places.
enum { TIMERS, PENDING, IDLE, PREPARE, POLL, PENDING_AFTER_POLL, CHECK, CLOSING, STEPS };

static uv_loop_t *loop;
static uv_timer_t timer, doomed;
static uv_idle_t idle;
static uv_prepare_t prepare, counter;
static uv_check_t check;
static uv_async_t async;
static uv_pipe_t sink;
static uv_poll_t input;
static uv_write_t writing;

static char command[32];
static double delay_ms[STEPS], spent_ms[STEPS];
static int rounds, stall_step = -1;
static long iterations;
static uint64_t hot_until;

static double ms_since(uint64_t start) { return (uv_hrtime() - start) / 1e6; }

static void spend(int step, double ms) {
  uint64_t start = uv_hrtime();
  while (ms_since(start) < ms);
  spent_ms[step] += ms_since(start);
}

static void work_in(int step) { spend(step, step == stall_step ? 150 : delay_ms[step]); }

static void done(void) {
  printf("done %s {\"timers\":%f,\"pending\":%f,\"idle\":%f,\"prepare\":%f,\"poll\":%f,\"check\":%f,\"closing\":%f,\"iterations\":%ld}\n",
         command, spent_ms[TIMERS], spent_ms[PENDING] + spent_ms[PENDING_AFTER_POLL], spent_ms[IDLE], spent_ms[PREPARE],
         spent_ms[POLL], spent_ms[CHECK], spent_ms[CLOSING], iterations);
}

// A write that succeeds at once has its callback in the pending phase.
static void write_byte(uv_write_cb then) {
  uv_buf_t byte = uv_buf_init("x", 1);
  uv_write(&writing, (uv_stream_t *)&sink, &byte, 1, then);
}

static void on_timer(uv_timer_t *handle);

static void on_close(uv_handle_t *handle) {
  work_in(CLOSING);
  if (stall_step >= 0) stall_step++;
  if (--rounds) uv_timer_start(&timer, on_timer, 25, 0);
  else done();
}

static void on_check(uv_check_t *handle) {
  work_in(CHECK);
  uv_check_stop(handle);
  uv_timer_init(loop, &doomed);
  uv_close((uv_handle_t *)&doomed, on_close);
}

static void on_second_write(uv_write_t *request, int status) {
  work_in(PENDING_AFTER_POLL);
  uv_check_start(&check, on_check);
}

static void on_async(uv_async_t *handle) {
  work_in(POLL);
  write_byte(on_second_write);
}

static void on_prepare(uv_prepare_t *handle) {
  work_in(PREPARE);
  uv_prepare_stop(handle);
  uv_async_send(&async);
}

static void on_idle(uv_idle_t *handle) {
  work_in(IDLE);
  uv_idle_stop(handle);
  uv_prepare_start(&prepare, on_prepare);
}

static void on_write(uv_write_t *request, int status) {
  work_in(PENDING);
  uv_idle_start(&idle, on_idle);
}

static void on_timer(uv_timer_t *handle) {
  work_in(TIMERS);
  write_byte(on_write);
}

static void on_hot_idle(uv_idle_t *handle) { spend(IDLE, 0.02); }

static void on_hot_check(uv_check_t *handle) {
  spend(CHECK, 0.06);
  if (uv_hrtime() < hot_until) return;
  uv_idle_stop(&idle);
  uv_check_stop(&check);
  done();
}

static void on_hot_stall(uv_timer_t *handle) { spend(TIMERS, 300); }

static uv_sem_t release;
static uv_work_t jobs[17];
static int unfinished;

__attribute__((noinline)) static void hold_thread(uv_work_t *request) {
  uv_sem_wait(&release);
  request->data = request; // so that the wait is no tail call
}

static void after_work(uv_work_t *request, int status) {
  if (!--unfinished) done();
}

static void queue_jobs(int from, int to) {
  for (int i = from; i < to; i++, unfinished++) uv_queue_work(loop, &jobs[i], hold_thread, after_work);
}

// Four jobs take the threads, and the queue goes to ten, five and eight.
static void fill_pool(void) {
  queue_jobs(0, 14);
  for (int i = 6; i < 11; i++) uv_cancel((uv_req_t *)&jobs[i]);
  queue_jobs(14, 17);
  for (int i = 0; i < 100; i++) {
    uv_fs_t here;
    uv_fs_stat(loop, &here, ".", NULL);
    uv_fs_req_cleanup(&here);
  }
}

static void after_random(uv_random_t *request, int status, void *bytes, size_t size) { done(); }

static void draw_random(void) {
  static uv_random_t request;
  static char bytes[16];
  uv_random(loop, &request, bytes, sizeof bytes, 0, after_random);
}

// Whoever reads the loop's memory from now on waits for ever, as for a page on a hung mount.
static void hang_memory(void) {
  struct uffdio_api api = {UFFD_API};
  struct uffdio_register page = {{(uintptr_t)loop, getpagesize()}, UFFDIO_REGISTER_MODE_MISSING};
  int faults = syscall(SYS_userfaultfd, 0);
  if (ioctl(faults, UFFDIO_API, &api) || ioctl(faults, UFFDIO_REGISTER, &page)) exit(1);
  madvise(loop, getpagesize(), MADV_DONTNEED);
  struct uffd_msg fault;
  if (read(faults, &fault, sizeof fault) > 0) done();
  for (;;) pause();
}

static void on_input(uv_poll_t *handle, int status, int events) {
  if (scanf("%31s", command) != 1) exit(0);
  if (!strcmp(command, "rounds")) {
    memcpy(delay_ms, (double[STEPS]){14, 5, 8, 6, 20, 3, 10, 7}, sizeof delay_ms);
    rounds = 8;
    uv_timer_start(&timer, on_timer, 1, 0);
  } else if (!strcmp(command, "stalls")) {
    stall_step = 0;
    rounds = STEPS;
    uv_timer_start(&timer, on_timer, 1, 0);
  } else if (!strcmp(command, "hot")) {
    hot_until = uv_hrtime() + 2500 * 1000000ULL;
    uv_idle_start(&idle, on_hot_idle);
    uv_check_start(&check, on_hot_check);
    uv_timer_start(&timer, on_hot_stall, 1000, 0);
  } else if (!strcmp(command, "fill")) {
    fill_pool();
  } else if (!strcmp(command, "release")) {
    for (int i = 0; i < 12; i++) uv_sem_post(&release);
  } else if (!strcmp(command, "random")) {
    draw_random();
  } else if (!strcmp(command, "hang")) {
    hang_memory();
  } else if (!strcmp(command, "fork") && !fork()) {
    printf("forked %d\n", getpid());
    for (;;) pause();
  }
}

static void count(uv_prepare_t *handle) { iterations++; }

int main(void) {
  int pair[2];
  setvbuf(stdout, NULL, _IOLBF, 0);
  loop = mmap(NULL, sizeof *loop, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (uv_loop_init(loop) || socketpair(AF_UNIX, SOCK_STREAM, 0, pair)) return 1;
  uv_loop_configure(loop, UV_METRICS_IDLE_TIME);
  uv_sem_init(&release, 0);
  uv_timer_init(loop, &timer);
  uv_idle_init(loop, &idle);
  uv_prepare_init(loop, &prepare);
  uv_check_init(loop, &check);
  uv_async_init(loop, &async, on_async);
  uv_pipe_init(loop, &sink, 0);
  uv_pipe_open(&sink, pair[0]);
  uv_prepare_init(loop, &counter);
  uv_prepare_start(&counter, count);
  uv_poll_init(loop, &input, STDIN_FILENO);
  uv_poll_start(&input, UV_READABLE, on_input);
  strcpy(command, "starting");
  draw_random();
  return uv_run(loop, UV_RUN_DEFAULT);
}
