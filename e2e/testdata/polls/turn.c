// A Node-API addon that runs one turn of Node's loop when it is called, as deasync does.
#include <node_api.h>
#include <uv.h>

static napi_value turn(napi_env env, napi_callback_info info) {
  uv_loop_t *loop;
  napi_get_uv_event_loop(env, &loop);
  uv_run(loop, UV_RUN_ONCE);
  return NULL;
}

NAPI_MODULE_INIT() {
  napi_create_function(env, "turn", NAPI_AUTO_LENGTH, turn, NULL, &exports);
  return exports;
}
