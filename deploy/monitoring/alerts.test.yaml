# promtool test rules alerts.test.yaml. Each alert is quiet at the first time, and fires at the second.
rule_files: [alerts.yaml]
tests:
  - name: an unknown outcome that two replicas see counts once
    interval: 1m
    input_series:
      - {series: 'nodgate_intents{instance="a",tool="pay",status="unknown"}', values: 1 1 0x5 1x10}
      - {series: 'nodgate_intents{instance="b",tool="pay",status="unknown"}', values: 1 1 0x5 1x10}
      - {series: 'nodgate_intents{instance="a",tool="pay",status="pending"}', values: 9x20}
    alert_rule_test:
      - {eval_time: 7m, alertname: NodgateUnknownOutcome}
      - eval_time: 15m
        alertname: NodgateUnknownOutcome
        exp_alerts:
          - exp_labels: {severity: critical, tool: pay}
            exp_annotations:
              summary: "Calls of pay may or may not have had an effect: 1"
              playbook: docs/operations.md#nodgateunknownoutcome
  - name: refusals add up across replicas
    interval: 1m
    input_series:
      - {series: 'nodgate_refusals_total{instance="a",stage="call",reason="missing_role"}', values: 0x10 0+2x20}
      - {series: 'nodgate_refusals_total{instance="b",stage="call",reason="missing_role"}', values: 0x10 0+2x20}
      - {series: 'nodgate_refusals_total{instance="a",stage="call",reason="invalid"}', values: 0+1x31}
    alert_rule_test:
      - {eval_time: 12m, alertname: NodgateRepeatedRefusals}
      - eval_time: 30m
        alertname: NodgateRepeatedRefusals
        exp_alerts:
          - exp_labels: {severity: warning, stage: call, reason: missing_role}
            exp_annotations:
              summary: "Repeated refusals at the call stage: missing_role"
              playbook: docs/operations.md#nodgaterepeatedrefusals
  - name: nobody decides
    interval: 1m
    input_series:
      - {series: 'nodgate_pending_oldest_seconds{tool="pay"}', values: 0+60x15}
    alert_rule_test:
      - {eval_time: 10m, alertname: NodgateDecisionsWaiting}
      - eval_time: 13m
        alertname: NodgateDecisionsWaiting
        exp_alerts:
          - exp_labels: {severity: warning, tool: pay}
            exp_annotations:
              summary: "A call of pay has waited over ten minutes for a decision"
              playbook: docs/operations.md#nodgatedecisionswaiting
  - name: no executor claims
    interval: 1m
    input_series:
      - {series: 'nodgate_executor_lag_seconds', values: 5 5 5 60+60x5}
    alert_rule_test:
      - {eval_time: 2m, alertname: NodgateExecutorLag}
      - eval_time: 5m
        alertname: NodgateExecutorLag
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Approved calls are waiting for an executor"
              playbook: docs/operations.md#nodgateexecutorlag
  - name: audit stops
    interval: 1m
    input_series:
      - {series: 'nodgate_audit_lag_seconds', values: 0 0 0+60x8}
    alert_rule_test:
      - {eval_time: 3m, alertname: NodgateAuditLag}
      - eval_time: 6m
        alertname: NodgateAuditLag
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "The audit log is over a minute behind"
              playbook: docs/operations.md#nodgateauditlag
  - name: one process falls behind
    interval: 1m
    input_series:
      - {series: 'nodgate_consumer_lag_records{instance="a"}', values: 0 5000 0 5000x5}
      - {series: 'nodgate_consumer_lag_records{instance="b"}', values: 3x9}
    alert_rule_test:
      - {eval_time: 2m, alertname: NodgateConsumerLag}
      - eval_time: 6m
        alertname: NodgateConsumerLag
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: "a is not keeping up with the log"
              playbook: docs/operations.md#nodgateconsumerlag
  - name: storage fills
    interval: 1m
    input_series:
      - {series: 'nodgate_store_room_bytes', values: 500x14 100x15}
      - {series: 'nodgate_store_used_bytes', values: 500x14 900x15}
    alert_rule_test:
      - {eval_time: 14m, alertname: NodgateStorageLow}
      - eval_time: 28m
        alertname: NodgateStorageLow
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Four fifths of the usable storage is taken"
              playbook: docs/operations.md#nodgatestoragelow
  - name: admission closes
    interval: 1m
    input_series:
      - {series: 'nodgate_admitting', values: 1 1 1 0x5}
    alert_rule_test:
      - {eval_time: 2m, alertname: NodgateRefusingWork}
      - eval_time: 5m
        alertname: NodgateRefusingWork
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "New calls are being refused"
              playbook: docs/operations.md#nodgaterefusingwork
  - name: one process loses NATS
    interval: 1m
    input_series:
      - {series: 'nodgate_store_up{instance="a"}', values: 1 1 1 0x5}
      - {series: 'nodgate_store_up{instance="b"}', values: 1x9}
    alert_rule_test:
      - {eval_time: 2m, alertname: NodgateStoreDown}
      - eval_time: 5m
        alertname: NodgateStoreDown
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations:
              summary: "a gets no answer from NATS"
              playbook: docs/operations.md#nodgatestoredown
