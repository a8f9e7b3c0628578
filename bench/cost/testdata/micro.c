// Times one of three tight loops for each line of its input, and prints the nanoseconds of a turn.
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
#include <uv.h>

static long turns_left;
static int ping[2], pong[2];

static void on_idle(uv_idle_t *idle) {
  if (--turns_left == 0) uv_idle_stop(idle);
}

static void spin(long turns) {
  static uv_idle_t idle;
  static uv_async_t wakeup;
  if (!idle.loop) {
    uv_idle_init(uv_default_loop(), &idle);
    // With no descriptor to watch, libuv would skip the poll.
    uv_async_init(uv_default_loop(), &wakeup, NULL);
    uv_unref((uv_handle_t *)&wakeup);
  }
  turns_left = turns;
  uv_idle_start(&idle, on_idle);
  uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}

static void null_syscalls(long turns) {
  while (turns--) syscall(SYS_getppid);
}

static void ping_pong(long turns) {
  char ball = 0;
  while (turns-- && write(ping[1], &ball, 1) == 1 && read(pong[0], &ball, 1) == 1);
}

int main(void) {
  char name[16], ball;
  long turns;
  if (pipe(ping) || pipe(pong)) return 1;
  if (fork() == 0) {
    close(ping[1]);
    while (read(ping[0], &ball, 1) == 1 && write(pong[1], &ball, 1) == 1);
    return 0;
  }
  while (scanf("%15s %ld", name, &turns) == 2) {
    uint64_t start = uv_hrtime();
    (!strcmp(name, "spin") ? spin : !strcmp(name, "syscall") ? null_syscalls : ping_pong)(turns);
    printf("took %f\n", (double)(uv_hrtime() - start) / turns);
    fflush(stdout);
  }
}
