// Forks so many processes, each with a libuv loop that turns ten times a second.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>
#include <uv.h>

static void on_tick(uv_timer_t *timer) { (void)timer; }

int main(int argc, char **argv) {
  for (int i = argc > 1 ? atoi(argv[1]) : 0; i > 0; i--) {
    if (fork() == 0) {
      static uv_timer_t timer;
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      uv_timer_init(uv_default_loop(), &timer);
      uv_timer_start(&timer, on_tick, i % 100, 100);
      return uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    }
  }
  puts("ready");
  fflush(stdout);
  pause();
}
