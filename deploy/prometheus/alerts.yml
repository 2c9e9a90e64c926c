groups:
  - name: graphfold
    rules:
      - alert: GraphfoldDown
        # Discovery drops a replica that is gone, so `up` may have no series at all.
        expr: (sum(up{job="graphfold"}) or vector(0)) < 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No graphfold replica answers.

      - alert: GraphfoldInternalErrors
        expr: >
          sum by (instance)
          (increase(grpc_server_handled_total{job="graphfold", grpc_code="Internal"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: A pass failed on {{ $labels.instance }}. Its log has the request and the pass.

      - alert: GraphfoldFull
        expr: >
          sum(rate(graphfold_refusals_total{job="graphfold", reason=~"memory_full|queue_full"}[5m]))
          / sum(rate(grpc_server_started_total{job="graphfold"}[5m])) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a fifth of calls find no room. Add replicas or memory.

      - alert: GraphfoldQueueSlow
        expr: >
          histogram_quantile(0.95,
          sum by (le) (rate(graphfold_queue_seconds_bucket{job="graphfold"}[5m]))) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Requests wait over 10 s for a worker. Add workers or replicas.

      - alert: GraphfoldMemoryOverLimit
        expr: >
          process_resident_memory_bytes{job="graphfold"}
          / graphfold_memory_limit_bytes{job="graphfold"} > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} holds more than --memory-limit. Look for large text protos.'

      - alert: GraphfoldRestarting
        expr: changes(process_start_time_seconds{job="graphfold"}[30m]) > 2
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} keeps restarting.'
