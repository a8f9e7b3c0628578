// Starts 600 processes, four at a time. Each is an event loop that turns five times and exits.
#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void) {
  for (int i = 0; i < 600; i++) {
    if (fork() == 0) {
      struct epoll_event event;
      int poller = epoll_create1(0);
      for (int turn = 0; turn < 5; turn++) epoll_wait(poller, &event, 1, 1);
      _exit(0);
    }
    if (i % 4 == 3)
      while (wait(NULL) > 0) {}
  }
}
