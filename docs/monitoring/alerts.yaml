groups:
  - name: trimtab
    rules:
      - alert: ControllerQueueStuck
        expr: |
          sum by (job, instance, controller) (workqueue_depth) > 0
          and sum by (job, instance, controller) (rate(workqueue_work_duration_seconds_count[5m])) == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Keys wait in {{ $labels.controller }}, and no reconcile finishes."
      - alert: ControllerErrorRateHigh
        expr: |
          sum by (job, controller) (rate(controller_runtime_reconcile_errors_total[30m]))
          / sum by (job, controller) (rate(controller_runtime_reconcile_total[30m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Over a tenth of the reconciles of {{ $labels.controller }} fail."
      - alert: InformerNotSynced
        expr: trimtab_informer_synced == 0 or trimtab_informer_last_heard_seconds > 300
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The cache of {{ $labels.informer }} does not follow its source."
      - alert: ControllerThrottled
        expr: rate(trimtab_client_throttled_total[5m]) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "The API server keeps throttling {{ $labels.instance }}."
      - alert: ControllerKeysLooping
        expr: max_over_time(trimtab_controller_looping_keys[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Keys of {{ $labels.controller }} keep waking themselves or each other."
      - alert: ControllerHasNoLeader
        # The second half holds the alert for an hour when every replica is gone, and its series with it.
        expr: |
          max by (job, name) (leader_election_master_status) == 0
          or (max by (job, name) (max_over_time(leader_election_master_status[1h]))
              unless max by (job, name) (leader_election_master_status))
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No replica holds the Lease {{ $labels.name }}."
      - alert: ControllerShardsUnserved
        expr: sum by (job, name) (trimtab_shard_buckets) < 256
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "No replica of {{ $labels.name }} works on some of the keys."
