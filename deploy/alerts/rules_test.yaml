# promtool test rules deploy/alerts/rules_test.yaml
# In each test "api" has the fault and "calm" does not.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: a hang fires at once and clears
    interval: 1m
    input_series:
      - {series: 'eventloop_busy_age_seconds{service_name="api",process_pid="7"}', values: 0 30 0}
      - {series: 'eventloop_busy_age_seconds{service_name="calm",process_pid="8"}', values: 0.2 0.5 0}
    alert_rule_test:
      - alertname: EventLoopHung
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: critical, service_name: api, process_pid: "7"}
            exp_annotations: {summary: api (pid 7) has not returned to its poller for 30s}
      - {alertname: EventLoopHung, eval_time: 2m}

  - name: stalls that go on fire, and one burst does not
    interval: 1m
    input_series:
      - {series: 'eventloop_stalls_total{service_name="api",eventloop_cause="io"}', values: 0+6x20}
      - {series: 'eventloop_stalls_total{service_name="calm",eventloop_cause="io"}', values: 0x11 100x9}
    alert_rule_test:
      - alertname: EventLoopStallsOften
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, service_name: api, eventloop_cause: io}
            exp_annotations: {summary: "api stalls 6 times a minute, with the cause io"}

  - name: lag
    interval: 1m
    input_series:
      - {series: 'eventloop_lag_seconds_bucket{service_name="api",le="0.25"}', values: 0+98x20}
      - {series: 'eventloop_lag_seconds_bucket{service_name="api",le="0.5"}', values: 0+100x20}
      - {series: 'eventloop_lag_seconds_bucket{service_name="api",le="+Inf"}', values: 0+100x20}
      - {series: 'eventloop_lag_seconds_bucket{service_name="calm",le="0.25"}', values: 0+100x20}
      - {series: 'eventloop_lag_seconds_bucket{service_name="calm",le="+Inf"}', values: 0+100x20}
    alert_rule_test:
      - alertname: EventLoopLagHigh
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, service_name: api}
            exp_annotations: {summary: One event in a hundred waits over 375ms for the loop of api}

  - name: saturation
    interval: 1m
    input_series:
      - {series: 'eventloop_time_seconds_total{service_name="api",process_pid="7",eventloop_state="busy"}', values: 0+57x20}
      - {series: 'eventloop_time_seconds_total{service_name="calm",process_pid="8",eventloop_state="busy"}', values: 0+3x20}
      - {series: 'eventloop_time_seconds_total{service_name="calm",process_pid="8",eventloop_state="wait"}', values: 0+57x20}
    alert_rule_test:
      - alertname: EventLoopSaturated
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, service_name: api, process_pid: "7"}
            exp_annotations: {summary: api (pid 7) is busy 95% of the time}

  - name: a spin
    interval: 1m
    input_series:
      - {series: 'eventloop_liveness{service_name="api",process_pid="7",eventloop_liveness_state="spinning"}', values: 1x10}
      - {series: 'eventloop_liveness{service_name="calm",process_pid="8",eventloop_liveness_state="spinning"}', values: 0x10}
      - {series: 'eventloop_liveness{service_name="calm",process_pid="8",eventloop_liveness_state="idle"}', values: 1x10}
    alert_rule_test:
      - {alertname: EventLoopSpinning, eval_time: 2m}
      - alertname: EventLoopSpinning
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, service_name: api, process_pid: "7"}
            exp_annotations: {summary: api (pid 7) polls again and again with no work between}

  - name: a starved pool
    interval: 1m
    input_series:
      - {series: 'eventloop_pool_queue_duration_seconds_bucket{service_name="api",le="0.25"}', values: 0+80x20}
      - {series: 'eventloop_pool_queue_duration_seconds_bucket{service_name="api",le="1"}', values: 0+100x20}
      - {series: 'eventloop_pool_queue_duration_seconds_bucket{service_name="api",le="+Inf"}', values: 0+100x20}
      - {series: 'eventloop_pool_queue_duration_seconds_bucket{service_name="calm",le="0.25"}', values: 0+100x20}
      - {series: 'eventloop_pool_queue_duration_seconds_bucket{service_name="calm",le="+Inf"}', values: 0+100x20}
    alert_rule_test:
      - alertname: ThreadPoolStarved
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, service_name: api}
            exp_annotations: {summary: One job in ten waits over 625ms for a pool thread of api}

  - name: a pool that finishes nothing
    interval: 1m
    input_series:
      - {series: 'eventloop_pool_queue_depth{service_name="api",process_pid="7"}', values: 0+2x20}
      - {series: 'eventloop_pool_busy{service_name="api",process_pid="7"}', values: 4x20}
      - {series: 'eventloop_pool_size{service_name="api",process_pid="7"}', values: 4x20}
      - {series: 'eventloop_pool_queue_depth{service_name="calm",process_pid="8"}', values: 3x8 0 3x10}
      - {series: 'eventloop_pool_busy{service_name="calm",process_pid="8"}', values: 4x20}
      - {series: 'eventloop_pool_size{service_name="calm",process_pid="8"}', values: 4x20}
    alert_rule_test:
      - alertname: ThreadPoolBacklog
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, service_name: api, process_pid: "7"}
            exp_annotations: {summary: "api (pid 7) has no free pool thread, and 30 jobs wait"}

  - name: loopscope's own troubles
    interval: 1m
    input_series:
      - {series: 'loopscope_dropped_total{instance="a",loopscope_dropped_kind="spans"}', values: 0+5x20}
      - {series: 'loopscope_dropped_total{instance="b",loopscope_dropped_kind="spans"}', values: 9x20}
      - {series: 'loopscope_export_failures_total{instance="a",loopscope_export_signal="metrics"}', values: 0+1x20}
      - {series: 'loopscope_export_failures_total{instance="b",loopscope_export_signal="metrics"}', values: 3x20}
    alert_rule_test:
      - alertname: LoopscopeDropping
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, loopscope_dropped_kind: spans}
            exp_annotations: {summary: loopscope on a is dropping spans}
      - alertname: LoopscopeExportFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, loopscope_export_signal: metrics}
            exp_annotations: {summary: loopscope on a cannot export metrics}
