# Prometheus alert rules. Each has a playbook under its name in docs/operations.md.
# They take all scraped processes to be one deployment; with several, add a label of yours to each "by".
groups:
  - name: nodgate
    rules:
      - alert: NodgateUnknownOutcome
        expr: max by (tool) (nodgate_intents{status="unknown"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Calls of {{ $labels.tool }} may or may not have had an effect: {{ $value }}"
          playbook: docs/operations.md#nodgateunknownoutcome
      - alert: NodgateRepeatedRefusals
        expr: sum by (stage, reason) (increase(nodgate_refusals_total[10m])) > 20
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Repeated refusals at the {{ $labels.stage }} stage: {{ $labels.reason }}"
          playbook: docs/operations.md#nodgaterepeatedrefusals
      - alert: NodgateDecisionsWaiting
        expr: max by (tool) (nodgate_pending_oldest_seconds) > 600
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A call of {{ $labels.tool }} has waited over ten minutes for a decision"
          playbook: docs/operations.md#nodgatedecisionswaiting
      - alert: NodgateExecutorLag
        expr: max(nodgate_executor_lag_seconds) > 30
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Approved calls are waiting for an executor
          playbook: docs/operations.md#nodgateexecutorlag
      - alert: NodgateAuditLag
        expr: max(nodgate_audit_lag_seconds) > 60
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The audit log is over a minute behind
          playbook: docs/operations.md#nodgateauditlag
      - alert: NodgateConsumerLag
        expr: max by (instance) (nodgate_consumer_lag_records) > 1000
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not keeping up with the log"
          playbook: docs/operations.md#nodgateconsumerlag
      - alert: NodgateStorageLow
        expr: min(nodgate_store_room_bytes) < 0.25 * max(nodgate_store_used_bytes)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Four fifths of the usable storage is taken
          playbook: docs/operations.md#nodgatestoragelow
      - alert: NodgateRefusingWork
        expr: min(nodgate_admitting) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: New calls are being refused
          playbook: docs/operations.md#nodgaterefusingwork
      - alert: NodgateStoreDown
        expr: min by (instance) (nodgate_store_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} gets no answer from NATS"
          playbook: docs/operations.md#nodgatestoredown
