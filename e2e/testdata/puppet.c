// A plain epoll loop that does what each line of its input says: a name and a number. It answers
// "done COUNT: START LENGTH", in milliseconds of the wall clock, as the truth to hold reports against.
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static int poller;

static double clock_ms(clockid_t clock) {
  struct timespec t;
  clock_gettime(clock, &t);
  return t.tv_sec * 1e3 + t.tv_nsec / 1e6;
}
static double now(void) { return clock_ms(CLOCK_MONOTONIC); }
static struct timespec span(long ms) { return (struct timespec){ms / 1000, ms % 1000 * 1000000}; }

static int poll_once(int fd, int timeout) {
  struct epoll_event events[8];
  return epoll_wait(fd, events, 8, timeout);
}
static void watch(int on, int fd) { epoll_ctl(on, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN}); }
static void open_poller(void) { watch(poller = epoll_create1(EPOLL_CLOEXEC), 0); }
static void join(void *(*run)(void *), long argument) {
  pthread_t thread;
  if (!pthread_create(&thread, NULL, run, (void *)argument)) pthread_join(thread, NULL);
}
static void behind(void *(*run)(void *), long argument) {
  pthread_t thread;
  pthread_create(&thread, NULL, run, (void *)argument);
}

// Ways to stall.
static void do_cpu(long ms) { for (double end = now() + ms; now() < end;); }
static void do_work(long ms) { for (double end = clock_ms(CLOCK_THREAD_CPUTIME_ID) + ms; clock_ms(CLOCK_THREAD_CPUTIME_ID) < end;); }
static void do_sleep(long ms) { usleep(ms * 1000); }
static void do_read(long ms) {
  long ticks;
  int timer = timerfd_create(CLOCK_MONOTONIC, 0);
  timerfd_settime(timer, 0, &(struct itimerspec){.it_value = span(ms)}, NULL);
  if (read(timer, &ticks, 8) == 8) close(timer);
}
static void do_lock(long ms) {
  int word = 0;
  struct timespec timeout = span(ms);
  syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, &timeout);
}
static void do_child(long ms) {
  pid_t child = fork();
  if (!child) do_sleep(ms), _exit(0);
  waitpid(child, NULL, 0);
}
static void do_nested(long ms) {
  volatile char deeper[4096] = {0};
  int inner = epoll_create1(0);
  for (int i = 0; i < 20; i++) poll_once(inner, ms / 20 + deeper[i]);
  close(inner);
}

static void do_again(long times) { while (times--) do_sleep(150), poll_once(poller, 0); }

// Ways to turn.
static void on_alarm(int signal) { (void)signal; }
static void do_turns(long n) {
  struct epoll_event events[8];
  struct timespec timeout = span(7);
  int pipes[3][2];
  for (long i = 0; i < n; i++) {
    poll_once(poller, 0);
    epoll_pwait(poller, events, 8, 7, NULL);
    syscall(SYS_epoll_pwait2, poller, events, 8, &timeout, NULL, 0);
  }
  signal(SIGALRM, on_alarm);
  setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 200000}}, NULL);
  poll_once(poller, -1);
  for (int i = 0; i < 3; i++) if (!pipe(pipes[i]) && write(pipes[i][1], "x", 1) == 1) watch(poller, pipes[i][0]);
  for (long i = 0; i < n; i++) poll_once(poller, -1);
  for (int i = 0; i < 3; i++) close(pipes[i][0]), close(pipes[i][1]);
}
static void do_busy(long ms) { for (double end = now() + ms; now() < end; poll_once(poller, 0)) do_cpu(2); }
static void do_duty(long ms) { for (double end = now() + ms; now() < end; poll_once(poller, 15)) do_work(5); }
static void do_doze(long ms) { for (double end = now() + ms; now() < end; poll_once(poller, 0)) usleep(200); }
static void do_spin(long ms) { for (double end = now() + ms; now() < end;) poll_once(poller, 0); }
static void do_chatter(long ms) {
  int ends[2];
  char text[64] = "";
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) return;
  watch(poller, ends[0]);
  for (double end = now() + ms; now() < end;)
    if (send(ends[1], text, 64, 0) < 0 || poll_once(poller, -1) < 0 || recv(ends[0], text, 64, 0) < 0) break;
  close(ends[0]), close(ends[1]);
}

// Ways to leave a loop, and to start others.
static void do_reopen(long ms) { close(poller), do_sleep(ms), open_poller(); }
static void *close_poller(void *unused) { return close(poller), unused; }
static void do_closed(long ms) { join(close_poller, 0), do_sleep(ms), open_poller(); }
static void do_move(long ms) { open_poller(), poll_once(poller, 0), do_cpu(ms); }
static void *run_loop(void *stall) {
  int own = epoll_create1(0);
  poll_once(own, 50);
  do_sleep((long)stall);
  poll_once(own, 50);
  return close(own), NULL;
}
static void do_thread(long ms) { behind(run_loop, ms); }
static void do_fork(long ms) {
  if (!fork()) run_loop((void *)ms), _exit(0);
}
static int shared;
static void *take_turns(void *ms) {
  for (int i = 0; i < 3; i++) poll_once(shared, 100), do_sleep((long)ms);
  return NULL;
}
static void do_share(long ms) {
  shared = epoll_create1(0);
  for (int i = 0; i < 2; i++) behind(take_turns, ms);
}
static void do_exec(long unused) { execl("/proc/self/exe", "reborn", (char *)unused); }
static void do_exit(long status) { exit(status); }

// Crowds. Each member is a process that lives until the puppet does.
static void crowd(long n, long stall) {
  while (n--) {
    if (fork()) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (int own = epoll_create1(0);; do_sleep(stall)) poll_once(own, stall ? 1 : 1000);
  }
}
static void *idle_crowd(void *n) { return crowd((long)n, 0), pause(), NULL; }
static void *stalling_crowd(void *n) { return crowd((long)n, 150), pause(), NULL; }
static void *brief_loop(void *unused) {
  int own = epoll_create1(0);
  return poll_once(own, 0), close(own), unused;
}
static void *churn(void *n) {
  for (long i = 0; i < (long)n; i++) {
    pid_t child = i % 2 ? fork() : (join(brief_loop, 0), -1);
    if (!child) {
      poll_once(epoll_create1(0), 0);
      if (i % 4 == 1) execl("/proc/self/exe", "brief", "brief", NULL);
      _exit(0);
    }
    if (child > 0) waitpid(child, NULL, 0);
    usleep(500);
  }
  return puts("churned"), NULL;
}
static void do_crowd(long n) { behind(idle_crowd, n); }
static void do_mob(long n) { behind(stalling_crowd, n); }
static void do_churn(long n) { behind(churn, n); }

#define COMMAND(name) {#name, do_##name}
static const struct {
  const char *name;
  void (*run)(long);
} commands[] = {
    COMMAND(cpu), COMMAND(work), COMMAND(sleep), COMMAND(read), COMMAND(lock), COMMAND(child), COMMAND(nested), COMMAND(again),
    COMMAND(turns), COMMAND(busy), COMMAND(duty), COMMAND(doze), COMMAND(spin), COMMAND(chatter),
    COMMAND(reopen), COMMAND(closed), COMMAND(move), COMMAND(thread), COMMAND(fork), COMMAND(share), COMMAND(exec), COMMAND(exit),
    COMMAND(crowd), COMMAND(mob), COMMAND(churn),
};

int main(int argc, char **argv) {
  if (argc > 1 && !strcmp(argv[1], "brief")) return brief_loop(NULL), 0;
  setlinebuf(stdout);
  setbuf(stdin, NULL);
  open_poller();
  printf("ready %s %d\n", argv[0], getpid());
  char name[16];
  for (long number, count = 0;;) {
    if (poll_once(poller, -1) <= 0) continue;
    double wall = clock_ms(CLOCK_REALTIME), start = now();
    if (scanf("%15s %ld%*c", name, &number) != 2) return 0;
    for (unsigned i = 0; i < sizeof commands / sizeof *commands; i++)
      if (!strcmp(commands[i].name, name)) commands[i].run(number);
    printf("done %ld: %f %f\n", ++count, wall, now() - start);
  }
}
