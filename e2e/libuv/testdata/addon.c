// A Node-API addon that puts one job in the pool when it is loaded.
#include <node_api.h>
#include <unistd.h>

static void execute(napi_env env, void *data) { usleep(1000); }

NAPI_MODULE_INIT() {
  napi_value name;
  napi_async_work work;
  napi_create_string_utf8(env, "nap", NAPI_AUTO_LENGTH, &name);
  napi_create_async_work(env, NULL, name, execute, NULL, NULL, &work);
  napi_queue_async_work(env, work);
  return exports;
}
