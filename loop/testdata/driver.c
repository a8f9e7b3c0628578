// Runs the programs of differential_test.go on libuv, and prints what happens.
//
// The driver defines clock_gettime and epoll_pwait, which libuv then calls in place of the C
// library's, so time passes only when a program sleeps or the loop waits.
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <uv.h>

enum { TIMER, IDLE, PREPARE, CHECK, ASYNC, KINDS };
enum { NEW, START, STOP, AGAIN, SET_REPEAT, CLOSE, REF, UNREF, STOP_LOOP, SLEEP, UPDATE };
enum { MAX_HANDLES = 24, MAX_WORDS = 1 << 14 };

static uv_loop_t loop;
static uv_async_t rescue;
static union uv_any_handle handles[MAX_HANDLES];
static int count, words[MAX_WORDS], length, position;
static long now_ms;

int clock_gettime(clockid_t clock, struct timespec *t) {
  (void)clock;
  *t = (struct timespec){now_ms / 1000, now_ms % 1000 * 1000000};
  return 0;
}

int epoll_pwait(int fd, struct epoll_event *events, int room, int timeout, const sigset_t *mask) {
  int n = syscall(SYS_epoll_pwait, fd, events, room, 0, NULL, 0);
  if (n != 0 || timeout == 0) return n;
  printf("wait %d;", timeout);
  if (timeout > 0) {
    now_ms += timeout;
    return 0;
  }
  uv_stop(&loop);
  uv_async_send(&rescue);
  return epoll_pwait(fd, events, room, 0, mask);
}

static void script(void);

static void called(const char *what, void *handle) {
  printf("%s %d at %lu;", what, (int)((union uv_any_handle *)handle - handles), (unsigned long)uv_now(&loop));
  script();
}

static void on_timer(uv_timer_t *h) { called("call", h); }
static void on_idle(uv_idle_t *h) { called("call", h); }
static void on_prepare(uv_prepare_t *h) { called("call", h); }
static void on_check(uv_check_t *h) { called("call", h); }
static void on_async(uv_async_t *h) { called("call", h); }
static void on_close(uv_handle_t *h) { called("closed", h); }

static void create(union uv_any_handle *h, int kind) {
  switch (kind) {
    case TIMER:  // starting it is the only way to give it its callback
      uv_timer_init(&loop, &h->timer);
      uv_timer_start(&h->timer, on_timer, 0, 0);
      uv_timer_stop(&h->timer);
      break;
    case IDLE: uv_idle_init(&loop, &h->idle); break;
    case PREPARE: uv_prepare_init(&loop, &h->prepare); break;
    case CHECK: uv_check_init(&loop, &h->check); break;
    case ASYNC: uv_async_init(&loop, &h->async, on_async); break;
  }
}

static void start(union uv_any_handle *h, int delay, int repeat) {
  switch (h->handle.type) {
    case UV_TIMER: uv_timer_start(&h->timer, on_timer, delay, repeat); break;
    case UV_IDLE: uv_idle_start(&h->idle, on_idle); break;
    case UV_PREPARE: uv_prepare_start(&h->prepare, on_prepare); break;
    case UV_CHECK: uv_check_start(&h->check, on_check); break;
    default: uv_async_send(&h->async);
  }
}

static void stop(union uv_any_handle *h) {
  switch (h->handle.type) {
    case UV_TIMER: uv_timer_stop(&h->timer); break;
    case UV_IDLE: uv_idle_stop(&h->idle); break;
    case UV_PREPARE: uv_prepare_stop(&h->prepare); break;
    case UV_CHECK: uv_check_stop(&h->check); break;
    default: break;
  }
}

static void step(int op, int target, int a, int b) {
  if (op == NEW && count < MAX_HANDLES) create(&handles[count++], target % KINDS);
  if (op == STOP_LOOP) uv_stop(&loop);
  if (op == SLEEP) now_ms += a;
  if (op == UPDATE) uv_update_time(&loop);
  if (count == 0) return;

  union uv_any_handle *h = &handles[target % count];
  if (uv_is_closing(&h->handle)) return;
  int timer = h->handle.type == UV_TIMER;
  if (op == START) start(h, a, b);
  if (op == STOP) stop(h);
  if (op == AGAIN && timer) uv_timer_again(&h->timer);
  if (op == SET_REPEAT && timer) uv_timer_set_repeat(&h->timer, b);
  if (op == CLOSE) uv_close(&h->handle, on_close);
  if (op == REF) uv_ref(&h->handle);
  if (op == UNREF) uv_unref(&h->handle);
  if (uv_is_active(&h->handle)) printf("active %d;", timer ? (int)uv_timer_get_due_in(&h->timer) : 0);
}

// Runs the program's next script. When none is left, it closes everything.
static void script(void) {
  if (position == length) {
    for (int i = 0; i < count; i++) step(CLOSE, i, 0, 0);
    return;
  }
  for (int steps = words[position++]; steps > 0; steps--, position += 4)
    step(words[position], words[position + 1], words[position + 2], words[position + 3]);
}

int main(void) {
  printf("%s\n", uv_version_string());
  for (int modes; scanf("%d %d", &modes, &length) == 2;) {
    for (int i = 0; i < length; i++)
      if (i == MAX_WORDS || scanf("%d", &words[i]) != 1) return 1;
    count = position = now_ms = 0;
    if (uv_loop_init(&loop) || uv_async_init(&loop, &rescue, NULL)) return 1;
    uv_unref((uv_handle_t *)&rescue);

    for (int run = 0, last = 0; !last || uv_loop_alive(&loop); run++) {
      last = position == length;
      script();
      uv_update_time(&loop);
      uv_run(&loop, (modes >> run % 8 * 2 & 3) % 3);
      printf("returned %d;", uv_loop_alive(&loop));
    }
    printf("\n");

    uv_close((uv_handle_t *)&rescue, NULL);
    uv_run(&loop, UV_RUN_DEFAULT);
    if (uv_loop_close(&loop)) return 1;
  }
}
