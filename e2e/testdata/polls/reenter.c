// A libuv loop that is polled from several depths. It tells of its one stall as the puppet does.
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <uv.h>

static uv_timer_t ticker, work;

static double wall(void) {
  struct timespec t;
  clock_gettime(CLOCK_REALTIME, &t);
  return t.tv_sec * 1e3 + t.tv_nsec / 1e6;
}

static void tick(uv_timer_t *timer) {}

static __attribute__((noinline)) void run_for(double ms) {
  volatile char deeper[512] = {0};
  for (double end = wall() + ms; wall() < end + deeper[0];) uv_run(uv_default_loop(), UV_RUN_ONCE);
}

static void wait_in_callback(uv_timer_t *timer) {
  double start = wall();
  usleep(150000);
  run_for(450);
  printf("done 1: %f %f\n", start, wall() - start);
}

static void sleep_in_callback(uv_timer_t *timer) {
  double start = wall();
  usleep(200000);
  printf("done 1: %f %f\n", start, wall() - start);
}

int main(int argc, char **argv) {
  uv_loop_t *loop = uv_default_loop();
  setlinebuf(stdout);
  printf("ready %d\n", getpid());
  uv_timer_init(loop, &ticker);
  uv_timer_init(loop, &work);
  uv_timer_start(&ticker, tick, 20, 20);
  int nested = !strcmp(argv[1], "nested");
  uv_timer_start(&work, nested ? wait_in_callback : sleep_in_callback, 310, 0);
  // Either the callback polls, or the loop moves deeper and comes back.
  for (int i = 0; i < (nested ? 20 : 3); i++) uv_run(loop, UV_RUN_ONCE);
  run_for(nested ? 0 : 700);
  uv_run(loop, UV_RUN_ONCE);
}
