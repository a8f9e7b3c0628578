// The benchmark's work, done by libuv. "serve" echoes over TCP and UDP; every other command prints
// the nanoseconds that one operation took.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

static uv_loop_t *loop;
static char buffer[64 << 10];

static void check(int result) {
  if (result >= 0) return;
  fprintf(stderr, "%s\n", uv_strerror(result));
  exit(1);
}

static void lend(uv_handle_t *handle, size_t size, uv_buf_t *buf) { *buf = uv_buf_init(buffer, sizeof buffer); }
static void release(uv_handle_t *handle) { free(handle); }
static void written(uv_write_t *request, int status) { free(request); }

static void echo(uv_stream_t *stream, ssize_t n, const uv_buf_t *buf) {
  if (n < 0) uv_close((uv_handle_t *)stream, release);
  if (n <= 0) return;
  uv_buf_t out = uv_buf_init(buf->base, n);
  int sent = uv_try_write(stream, &out, 1);
  if (sent == n) return;
  if (sent < 0) sent = 0;
  uv_write_t *request = malloc(sizeof *request + n - sent);
  out = uv_buf_init(memcpy(request + 1, buf->base + sent, n - sent), n - sent);
  if (uv_write(request, stream, &out, 1, written)) free(request);
}

static void accepted(uv_stream_t *server, int status) {
  uv_tcp_t *conn = malloc(sizeof *conn);
  uv_tcp_init(loop, conn);
  check(uv_accept(server, (uv_stream_t *)conn));
  uv_read_start((uv_stream_t *)conn, lend, echo);
}

static void echo_datagram(uv_udp_t *socket, ssize_t n, const uv_buf_t *buf, const struct sockaddr *from, unsigned flags) {
  uv_buf_t out = uv_buf_init(buf->base, n);
  if (n > 0) uv_udp_try_send(socket, &out, 1, from);
}

static void serve(int port) {
  static uv_tcp_t server;
  static uv_udp_t socket;
  struct sockaddr_in addr;
  uv_ip4_addr("127.0.0.1", port, &addr);
  uv_tcp_init(loop, &server);
  check(uv_tcp_bind(&server, (struct sockaddr *)&addr, 0));
  check(uv_tcp_nodelay(&server, 1));  // connections inherit it
  check(uv_listen((uv_stream_t *)&server, 4096, accepted));
  uv_udp_init(loop, &socket);
  check(uv_udp_bind(&socket, (struct sockaddr *)&addr, 0));
  uv_udp_recv_start(&socket, lend, echo_datagram);
  puts("ready");
  fflush(stdout);
}

static void fire(uv_timer_t *timer) {}

// The delays are those of the Go side: the same generator, from the same seed.
static void timers(int count) {
  uv_timer_t *all = malloc(count * sizeof *all);
  uint32_t x = 1;
  for (int i = 0; i < count; i++) uv_timer_init(loop, &all[i]);
  for (int i = 0; i < 2 * count; i++) {
    x = x * 1664525 + 1013904223;
    uv_timer_start(&all[i % count], fire, (x >> 8) % 100, 0);
  }
}

static int left;
static const char *path;
static uv_file file;

static void nothing(uv_work_t *request) {}

static void work(uv_work_t *request, int status) {
  if (left-- > 0) uv_queue_work(loop, request, nothing, work);
}

static void stat_file(uv_fs_t *request) {
  check(request->result);
  uv_fs_req_cleanup(request);
  if (left-- > 0) uv_fs_stat(loop, request, path, stat_file);
}

static void read_file(uv_fs_t *request) {
  check(request->result);
  uv_fs_req_cleanup(request);
  uv_buf_t buf = uv_buf_init(request->data, 4096);
  if (left-- > 0) uv_fs_read(loop, request, file, &buf, 1, 0, read_file);
}

// Arguments: a command, a count or a port, how many requests to keep in flight, and a file.
int main(int argc, char **argv) {
  loop = uv_default_loop();
  int count = left = atoi(argv[2]), in_flight = argc > 3 ? atoi(argv[3]) : 0;
  if (argc > 4) check(file = open(path = argv[4], O_RDONLY));
  union uv_any_req *requests = calloc(in_flight, sizeof *requests);

  uint64_t start = uv_hrtime();
  if (!strcmp(argv[1], "serve")) serve(count);
  if (!strcmp(argv[1], "timers")) timers(count);
  for (int i = 0; i < in_flight; i++) {
    requests[i].req.data = malloc(4096);
    if (!strcmp(argv[1], "work")) work(&requests[i].work, 0);
    if (!strcmp(argv[1], "stat")) stat_file(&requests[i].fs);
    if (!strcmp(argv[1], "read")) read_file(&requests[i].fs);
  }
  uv_run(loop, UV_RUN_DEFAULT);
  printf("%f\n", (double)(uv_hrtime() - start) / count);
}
