# Prometheus alert rules for loopscope. Each works with classic and with native histograms.
groups:
  - name: loopscope
    rules:
      - alert: EventLoopHung
        expr: eventloop_busy_age_seconds > 10
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.service_name }} (pid {{ $labels.process_pid }}) has not returned to its poller for {{ $value | humanizeDuration }}"

      - alert: EventLoopStallsOften
        expr: sum by (service_name, eventloop_cause) (rate(eventloop_stalls_total[5m])) * 60 > 3
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.service_name }} stalls {{ $value | printf "%.0f" }} times a minute, with the cause {{ $labels.eventloop_cause }}'

      - alert: EventLoopLagHigh
        expr: |
          (
            histogram_quantile(0.99, sum by (service_name) (rate(eventloop_lag_seconds[5m])))
            or
            histogram_quantile(0.99, sum by (service_name, le) (rate(eventloop_lag_seconds_bucket[5m])))
          ) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One event in a hundred waits over {{ $value | humanizeDuration }} for the loop of {{ $labels.service_name }}"

      - alert: EventLoopSaturated
        expr: sum without (eventloop_state) (rate(eventloop_time_seconds_total{eventloop_state="busy"}[5m])) > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service_name }} (pid {{ $labels.process_pid }}) is busy {{ $value | humanizePercentage }} of the time"

      - alert: EventLoopSpinning
        expr: sum without (eventloop_liveness_state) (eventloop_liveness{eventloop_liveness_state="spinning"}) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service_name }} (pid {{ $labels.process_pid }}) polls again and again with no work between"

      - alert: ThreadPoolStarved
        expr: |
          (
            histogram_quantile(0.9, sum by (service_name) (rate(eventloop_pool_queue_duration_seconds[5m])))
            or
            histogram_quantile(0.9, sum by (service_name, le) (rate(eventloop_pool_queue_duration_seconds_bucket[5m])))
          ) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One job in ten waits over {{ $value | humanizeDuration }} for a pool thread of {{ $labels.service_name }}"

      # Only jobs that finish are timed, so the rule above cannot see a pool whose threads all hang.
      - alert: ThreadPoolBacklog
        expr: eventloop_pool_queue_depth > 0 and eventloop_pool_busy >= eventloop_pool_size
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service_name }} (pid {{ $labels.process_pid }}) has no free pool thread, and {{ $value }} jobs wait"

      - alert: LoopscopeDropping
        expr: rate(loopscope_dropped_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "loopscope on {{ $labels.instance }} is dropping {{ $labels.loopscope_dropped_kind }}"

      - alert: LoopscopeExportFailing
        expr: rate(loopscope_export_failures_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "loopscope on {{ $labels.instance }} cannot export {{ $labels.loopscope_export_signal }}"
