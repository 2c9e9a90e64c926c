# promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a healthy replica raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="graphfold", instance="a"}', values: 1x30}
      - {series: 'up{job="graphfold", instance="b"}', values: 0x30}
      - {series: 'grpc_server_started_total{job="graphfold"}', values: 0+100x30}
      - {series: 'grpc_server_handled_total{job="graphfold", grpc_code="Internal"}', values: 0x30}
      - {series: 'graphfold_refusals_total{job="graphfold", reason="queue_full"}', values: 0+10x30}
      - {series: 'graphfold_refusals_total{job="graphfold", reason="too_large"}', values: 0+50x30}
      - {series: 'graphfold_queue_seconds_bucket{job="graphfold", le="10"}', values: 0+40x30}
      - {series: 'graphfold_queue_seconds_bucket{job="graphfold", le="+Inf"}', values: 0+40x30}
      - {series: 'process_resident_memory_bytes{job="graphfold"}', values: 90x30}
      - {series: 'graphfold_memory_limit_bytes{job="graphfold"}', values: 100x30}
      - {series: 'process_start_time_seconds{job="graphfold"}', values: 1x10 2x19}
      - {series: 'graphfold_last_reload_successful{job="graphfold"}', values: 1x10 0 0 1x18}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 20m, exp_samples: []}

  - name: every replica is gone
    interval: 1m
    input_series:
      - {series: 'up{job="graphfold", instance="a"}', values: 1 1 stale}
    alert_rule_test:
      - {alertname: GraphfoldDown, eval_time: 3m}
      - alertname: GraphfoldDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No graphfold replica answers.}

  - name: a replica in trouble
    interval: 1m
    input_series:
      - {series: 'grpc_server_started_total{job="graphfold"}', values: 0+100x30}
      - series: 'grpc_server_handled_total{job="graphfold", instance="a", grpc_code="Internal"}'
        values: 0x15 1x15
      - {series: 'graphfold_refusals_total{job="graphfold", reason="memory_full"}', values: 0+30x30}
      - {series: 'graphfold_queue_seconds_bucket{job="graphfold", le="10"}', values: 0+10x30}
      - {series: 'graphfold_queue_seconds_bucket{job="graphfold", le="30"}', values: 0+40x30}
      - {series: 'graphfold_queue_seconds_bucket{job="graphfold", le="+Inf"}', values: 0+40x30}
      - {series: 'process_resident_memory_bytes{job="graphfold", instance="a"}', values: 110x30}
      - {series: 'graphfold_memory_limit_bytes{job="graphfold", instance="a"}', values: 100x30}
      - {series: 'process_start_time_seconds{job="graphfold", instance="a"}', values: 1 2 3 4x27}
      - series: 'graphfold_last_reload_successful{job="graphfold", instance="a", file="tokens"}'
        values: 1x10 0x20
    alert_rule_test:
      - alertname: GraphfoldInternalErrors
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: A pass failed on a. Its log has the request and the pass.}
      - alertname: GraphfoldFull
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: Over a fifth of calls find no room. Add replicas or memory.}
      - alertname: GraphfoldQueueSlow
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Requests wait over 10 s for a worker. Add workers or replicas.
      - alertname: GraphfoldMemoryOverLimit
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: graphfold, instance: a}
            exp_annotations:
              summary: a holds more than --memory-limit. Look for large text protos.
      - alertname: GraphfoldRestarting
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: graphfold, instance: a}
            exp_annotations: {summary: a keeps restarting.}
      - alertname: GraphfoldReloadFailed
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: graphfold, instance: a, file: tokens}
            exp_annotations:
              summary: a keeps its old tokens. Its log says why.

  - name: a hook with a short outage, a stray delivery and a long conversion raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="graphfold"}', values: 1x60}
      - series: 'up{job="graphfold-hook", instance="h"}'
        values: 1x60
      - series: 'graphfold_hook_polls_total{job="graphfold-hook", instance="h", outcome="ok"}'
        values: 0+1x19 19x40
      - series: 'graphfold_hook_versions_total{job="graphfold-hook", instance="h", outcome="postponed"}'
        values: 0x5 1 2 3x53
      - series: 'graphfold_hook_versions_total{job="graphfold-hook", instance="h", outcome="failed"}'
        values: 0x60
      - series: 'graphfold_hook_versions_in_progress{job="graphfold-hook", instance="h"}'
        values: 0x19 1x40
      - series: 'graphfold_hook_deliveries_total{job="graphfold-hook", instance="h", outcome="refused"}'
        values: 0x5 1x55
    promql_expr_test:
      - {expr: ALERTS, eval_time: 55m, exp_samples: []}

  - name: the hook is gone
    interval: 1m
    input_series:
      - series: 'up{job="graphfold-hook", instance="h"}'
        values: 1 1 stale
    alert_rule_test:
      - {alertname: GraphfoldHookDown, eval_time: 4m}
      - alertname: GraphfoldHookDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The MLflow hook does not answer.

  - name: the hook cannot reach MLflow
    interval: 1m
    input_series:
      - series: 'graphfold_hook_polls_total{job="graphfold-hook", instance="h", outcome="ok"}'
        values: 0+1x5 5x55
      - series: 'graphfold_hook_versions_total{job="graphfold-hook", instance="h", outcome="failed"}'
        values: 0x60
      - series: 'graphfold_hook_versions_in_progress{job="graphfold-hook", instance="h"}'
        values: 0x60
    alert_rule_test:
      - {alertname: GraphfoldHookNotPolling, eval_time: 25m}
      - alertname: GraphfoldHookNotPolling
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, instance: h}
            exp_annotations:
              summary: The hook on h cannot search MLflow's registry.

  - name: a hook in trouble
    interval: 1m
    input_series:
      - series: 'graphfold_hook_versions_total{job="graphfold-hook", instance="h", outcome="postponed"}'
        values: 0+1x60
      - series: 'graphfold_hook_versions_total{job="graphfold-hook", instance="h", outcome="failed"}'
        values: 0x30 1x30
      - series: 'graphfold_hook_deliveries_total{job="graphfold-hook", instance="h", outcome="refused"}'
        values: 0+1x60
    alert_rule_test:
      - alertname: GraphfoldHookPostponing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Versions keep waiting for a server or the artifact store. See graphfold.postponed.
      - alertname: GraphfoldHookVersionFailed
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations:
              summary: A version got no result. Its tag graphfold.error says why.
      - alertname: GraphfoldHookRefusingDeliveries
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: info}
            exp_annotations:
              summary: The hook refuses deliveries. Check the webhook's secret and the clocks.
