// Runs or blocks for ever in the way that its argument names. A comment "at NAME" marks the line
// on which the function NAME is to be found.
#include <csignal>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <unistd.h>

#define KEEP __attribute__((noinline, noclone))

static volatile long sink;

namespace shop {

static inline __attribute__((always_inline)) void tally() {
  for (;;) sink = sink * 3 + 1; // at tally
}

struct Index {
  KEEP void rebuild() {
    tally(); // at shop::Index::rebuild
  }
};

} // namespace shop

KEEP void wait_for_input(int fd) {
  char line[300];
  sink = read(fd, line, sizeof line); // at wait_for_input
}

KEEP void watch_clock() {
  for (timespec now;;) clock_gettime(CLOCK_MONOTONIC, &now); // at watch_clock
}

KEEP void on_signal(int) {
  wait_for_input(0); // at on_signal
  sink = 1;
}

KEEP void choose(const char *way) {
  if (!strcmp(way, "run")) shop::Index().rebuild();
  if (!strcmp(way, "clock")) watch_clock();
  if (!strcmp(way, "signal")) raise(SIGUSR1);
  wait_for_input(0);
  sink = 2;
}

int main(int, char **argv) {
  signal(SIGUSR1, on_signal);
  dprintf(1, "thread %d\n", getpid());
  choose(argv[1]); // at main
  sink = 3;
}
