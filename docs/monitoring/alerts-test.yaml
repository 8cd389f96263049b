# promtool test rules alerts-test.yaml
rule_files: [alerts.yaml]
tests:
  - name: each alert fires for the sick series and not for the healthy one
    interval: 1m
    input_series:
      - {series: 'workqueue_depth{controller="sick", priority="0"}', values: 3x30}
      - {series: 'workqueue_depth{controller="well", priority="0"}', values: 3x30}
      - {series: 'workqueue_work_duration_seconds_count{controller="sick"}', values: 9x30}
      - {series: 'workqueue_work_duration_seconds_count{controller="well"}', values: 0+9x30}
      - {series: 'controller_runtime_reconcile_total{controller="sick"}', values: 0+20x30}
      - {series: 'controller_runtime_reconcile_total{controller="well"}', values: 0+20x30}
      - {series: 'controller_runtime_reconcile_errors_total{controller="sick"}', values: 0+9x30}
      - {series: 'controller_runtime_reconcile_errors_total{controller="well"}', values: 0+1x30}
      - {series: 'trimtab_informer_synced{informer="sick"}', values: 0x30}
      - {series: 'trimtab_informer_synced{informer="well"}', values: 1x30}
      - {series: 'trimtab_controller_looping_keys{controller="sick"}', values: 2x30}
      - {series: 'trimtab_controller_looping_keys{controller="well"}', values: 2x3 0x26}
      - {series: 'trimtab_client_throttled_total{instance="sick"}', values: 0+5x30}
      - {series: 'trimtab_client_throttled_total{instance="well"}', values: 0+5x3 15x26}
      - {series: 'leader_election_master_status{name="sick", instance="a"}', values: 0x30}
      - {series: 'leader_election_master_status{name="gone", instance="a"}', values: 1x5}
      - {series: 'leader_election_master_status{name="well", instance="a"}', values: 0x30}
      - {series: 'leader_election_master_status{name="well", instance="b"}', values: 1x30}
      - {series: 'trimtab_shard_buckets{name="sick", instance="a"}', values: 128x30}
      - {series: 'trimtab_shard_buckets{name="well", instance="a"}', values: 128x30}
      - {series: 'trimtab_shard_buckets{name="well", instance="b"}', values: 128x30}
    promql_expr_test:
      - expr: count without (severity, alertstate) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="ControllerQueueStuck", controller="sick"}', value: 1}
          - {labels: '{alertname="ControllerErrorRateHigh", controller="sick"}', value: 1}
          - {labels: '{alertname="InformerNotSynced", informer="sick"}', value: 1}
          - {labels: '{alertname="ControllerKeysLooping", controller="sick"}', value: 1}
          - {labels: '{alertname="ControllerThrottled", instance="sick"}', value: 1}
          - {labels: '{alertname="ControllerHasNoLeader", name="sick"}', value: 1}
          - {labels: '{alertname="ControllerHasNoLeader", name="gone"}', value: 1}
          - {labels: '{alertname="ControllerShardsUnserved", name="sick"}', value: 1}
