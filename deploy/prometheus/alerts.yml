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

      - alert: GraphfoldReloadFailed
        expr: graphfold_last_reload_successful{job="graphfold"} < 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} keeps its old {{ $labels.file }}. Its log says why.'

  - name: graphfold-hook
    rules:
      - alert: GraphfoldHookDown
        # The first factor is absent, and so nothing fires, where no hook has run for a day.
        expr: >
          count(last_over_time(up{job="graphfold-hook"}[1d]))
          * (sum(up{job="graphfold-hook"}) or vector(0)) < 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The MLflow hook does not answer.

      - alert: GraphfoldHookNotPolling
        # Polls pause while versions are converted, so an attempt that ends counts as progress.
        expr: >
          sum by (instance) (increase(graphfold_hook_polls_total{job="graphfold-hook", outcome="ok"}[15m]))
          + sum by (instance) (increase(graphfold_hook_versions_total{job="graphfold-hook"}[15m]))
          + sum by (instance) (graphfold_hook_versions_in_progress{job="graphfold-hook"}) < 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The hook on {{ $labels.instance }} cannot search MLflow's registry.

      - alert: GraphfoldHookPostponing
        expr: >
          sum(increase(graphfold_hook_versions_total{job="graphfold-hook", outcome="postponed"}[10m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Versions keep waiting for a server or the artifact store. See graphfold.postponed.

      - alert: GraphfoldHookVersionFailed
        expr: >
          sum(increase(graphfold_hook_versions_total{job="graphfold-hook", outcome="failed"}[1h])) > 0
        labels: {severity: info}
        annotations:
          summary: A version got no result. Its tag graphfold.error says why.

      - alert: GraphfoldHookRefusingDeliveries
        expr: >
          sum(increase(graphfold_hook_deliveries_total{job="graphfold-hook", outcome="refused"}[1h])) > 2
        labels: {severity: info}
        annotations:
          summary: The hook refuses deliveries. Check the webhook's secret and the clocks.
