// Loops with no known function, in a program that links libuv. Each blocks once for 300 ms, and
// the program then works on with its poller open.
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>
#include <uv.h>

#define APART __attribute__((noipa)) static

static int poller;
static struct epoll_event event;

APART void handle(int blocks) { usleep(blocks ? 300000 : 100); }
APART int wait_for_events(void) { return epoll_wait(poller, &event, 1, 10) > 0; }

// The poll is in the loop's own function.
APART void serve(int turns, int blocks_at) {
  for (int turn = 0; turn < turns; turn++) {
    epoll_wait(poller, &event, 1, 10);
    handle(turn == blocks_at);
  }
}

// The poll is in a function that has returned by the time that the handler runs.
APART void serve_by_helper(int turns, int blocks_at) {
  for (int turn = 0; turn < turns; turn++) {
    wait_for_events();
    handle(turn == blocks_at);
  }
}

// Nothing in the machine code shows that this polls.
static int (*volatile backend)(void) = wait_for_events;
APART void serve_by_pointer(int turns, int blocks_at) {
  for (int turn = 0; turn < turns; turn++) {
    backend();
    handle(turn == blocks_at);
  }
}

APART void hang(void) {
  for (;;) pause();
}

int main(int argc, char **argv) {
  if (argc < 2) return uv_run(uv_default_loop(), UV_RUN_DEFAULT);
  poller = epoll_create1(0);
  if (!strcmp(argv[1], "function")) {
    serve(40, 39);
  } else if (!strcmp(argv[1], "helper")) {
    serve_by_helper(40, 35);
  } else if (!strcmp(argv[1], "inline")) {
    for (int turn = 0; turn < 40; turn++) {
      epoll_wait(poller, &event, 1, 10);
      handle(turn == 35);
    }
  } else if (!strcmp(argv[1], "second")) {
    serve(40, -1);
    serve_by_helper(5, 2);
  } else if (!strcmp(argv[1], "pointer")) {
    serve(20, -1);
    serve_by_pointer(110, 105);
  } else if (!strcmp(argv[1], "hang")) {
    serve(40, -1);
    hang();
  }
  usleep(500000);
  return 0;
}
