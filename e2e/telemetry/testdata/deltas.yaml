# Laid over deploy/collector.yaml, this turns cumulative metrics into deltas.
processors:
  cumulativetodelta:
service:
  pipelines:
    metrics:
      processors: [cumulativetodelta]
