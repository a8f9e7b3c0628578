// loops N: N processes, each an event loop that turns once a second. They end with the first.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <unistd.h>

int main(int argc, char **argv) {
  int loops = argc == 2 ? atoi(argv[1]) : 1, first = 1;
  for (int i = 1; i < loops && first; i++) {
    usleep(1000);
    first = fork() != 0;
  }
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (first) {
    puts("started");
    fflush(stdout);
  }
  struct epoll_event event;
  for (int poller = epoll_create1(0);;) epoll_wait(poller, &event, 1, 1000);
}
