// Reads lines of "NAME MILLISECONDS", and stalls its libuv loop in that way for about that long.
// Each stall is a function whose line to blame ends in "culprit NAME".
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <uv.h>

#define KEEP __attribute__((noinline, noclone))

static char line[128];
static int ms;
static volatile int sink;
static uv_poll_t input;
static uv_timer_t later, timers[1000];
static pthread_mutex_t table = PTHREAD_MUTEX_INITIALIZER;

KEEP static void compact_log(int length) {
  for (uint64_t until = uv_hrtime() + length * 1000000ull; uv_hrtime() < until;) for (int i = 0; i < 20000; i++) sink++; // culprit compact_log
}

static void *hold_table(void *held) {
  pthread_mutex_lock(&table);
  uv_sem_post(held);
  usleep(ms * 1000);
  pthread_mutex_unlock(&table);
  return NULL;
}

KEEP static void update_table(void) {
  uv_sem_t held;
  pthread_t holder;
  uv_sem_init(&held, 0);
  pthread_create(&holder, NULL, hold_table, &held);
  uv_sem_wait(&held);
  pthread_mutex_lock(&table); // culprit update_table
  pthread_mutex_unlock(&table);
  pthread_join(holder, NULL);
}

KEEP static void run_hook(void) {
  char command[32];
  snprintf(command, sizeof command, "sleep %f", ms / 1000.0);
  sink = system(command); // culprit run_hook
}

static void small_job(uv_timer_t *timer) {
  compact_log(1);
  uv_close((uv_handle_t *)timer, NULL);
}

static void say_done(uv_timer_t *timer) {
  (void)timer;
  dprintf(1, *line ? "done %s" : "ready\n", line);
}

static void on_input(uv_poll_t *handle, int status, int events) {
  (void)status, (void)events;
  char name[sizeof line] = "stop";
  if (fgets(line, sizeof line, stdin)) sscanf(line, "%s %d", name, &ms);
  if (!strcmp(name, "compact_log")) compact_log(ms);
  if (!strcmp(name, "update_table")) update_table();
  if (!strcmp(name, "run_hook")) run_hook();
  if (!strcmp(name, "stop")) uv_stop(handle->loop);
  for (int i = 0; !strcmp(name, "many_timers") && i < ms; i++) {
    uv_timer_init(handle->loop, &timers[i]);
    uv_timer_start(&timers[i], small_job, 2, 0);
  }
  uv_timer_start(&later, say_done, 5, 0);
}

int main(void) {
  uv_loop_t *loop = uv_default_loop();
  uv_timer_init(loop, &later);
  uv_timer_start(&later, say_done, 5, 0);
  uv_poll_init(loop, &input, 0);
  uv_poll_start(&input, UV_READABLE, on_input);
  uv_run(loop, UV_RUN_DEFAULT);
  compact_log(400); // The loop has stopped, with its poller open.
  return 0;
}
