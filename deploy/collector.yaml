# An OpenTelemetry Collector for loopscope on the same host. It uses core components only.
#
#   otelcol --config deploy/collector.yaml
#   OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318 loopscope agent
#
# Set TRACES_ENDPOINT, METRICS_ENDPOINT and LOGS_ENDPOINT to your back ends' OTLP/HTTP addresses.

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 127.0.0.1:4317
      http:
        endpoint: 127.0.0.1:4318

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 400
  batch:
    # The default is no limit, and a thousand loops are some 60,000 points.
    send_batch_max_size: 8192

exporters:
  # Jaeger or Tempo. Both listen on 4318 by default, so on this host move theirs.
  otlphttp/traces:
    endpoint: ${env:TRACES_ENDPOINT:-http://127.0.0.1:14318}
  # Prometheus 3 with --web.enable-otlp-receiver. It needs native histograms.
  otlphttp/metrics:
    endpoint: ${env:METRICS_ENDPOINT:-http://127.0.0.1:9090/api/v1/otlp}
  # Loki.
  otlphttp/logs:
    endpoint: ${env:LOGS_ENDPOINT:-http://127.0.0.1:3100/otlp}

service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter, batch]
      exporters: [otlphttp/traces]
    metrics:
      receivers: [otlp]
      processors: [memory_limiter, batch]
      exporters: [otlphttp/metrics]
    logs:
      receivers: [otlp]
      processors: [memory_limiter, batch]
      exporters: [otlphttp/logs]
