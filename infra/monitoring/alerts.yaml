# Alert rules for one installation of Hutch. Each runbook is a section of docs/monitoring.md.
# They name no job, so any scrape configuration will do. Every replica reports the installation's figures, hence max().
groups:
  - name: hutch-replicas
    rules:
      - alert: HutchProcessDown
        expr: up == 0 and on (job, instance) last_over_time(hutch_build_info[1d])
        for: 3m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} can't be scraped"
          runbook: docs/monitoring.md#hutchprocessdown
      - alert: HutchNoReplicaReady
        expr: absent(hutch_ready == 1 and on (job, instance) hutch_build_info{command!="node"})
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No replica is ready, so every call fails
          runbook: docs/monitoring.md#hutchnoreplicaready
      - alert: HutchUnready
        expr: hutch_ready == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is not ready"
          runbook: docs/monitoring.md#hutchunready
      - alert: HutchDatabaseDown
        expr: hutch_database_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} can't reach the database"
          runbook: docs/monitoring.md#hutchdatabasedown
      - alert: HutchDatabasePoolExhausted
        expr: rate(hutch_database_wait_seconds_total[5m]) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Calls at {{ $labels.instance }} wait for database connections"
          runbook: docs/monitoring.md#hutchdatabasepoolexhausted
      - alert: HutchRequestsFailing
        expr: >-
          sum(rate(hutch_requests_total{server="replica", result="failed"}[5m]))
          > clamp_min(0.02 * sum(rate(hutch_requests_total{server="replica", result!="refused", route!="preview"}[5m])), 0.02)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: More than 2% of requests fail
          runbook: docs/monitoring.md#hutchrequestsfailing
      - alert: HutchCreatesSlow
        expr: histogram_quantile(0.5, sum by (le) (rate(hutch_create_duration_seconds_bucket{from_pool="true"}[10m]))) > 0.25
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Half of the creates from a pool take over 250 ms
          runbook: docs/monitoring.md#hutchcreatesslow
      - alert: HutchTaskFailing
        expr: hutch_task_last_failure_timestamp_seconds > hutch_task_last_success_timestamp_seconds
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} can't {{ $labels.task }}"
          runbook: docs/monitoring.md#hutchtaskfailing
      - alert: HutchRepairsFailing
        expr: sum(rate(hutch_repairs_total{result="failed"}[5m])) > 0.1
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: Repairs keep failing
          runbook: docs/monitoring.md#hutchrepairsfailing
      - alert: HutchStoreFailing
        expr: >-
          sum by (operation) (rate(hutch_store_failures_total[5m]))
          > 0.05 * sum by (operation) (rate(hutch_store_duration_seconds_count[5m]))
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "More than 5% of the store's {{ $labels.operation }} requests fail"
          runbook: docs/monitoring.md#hutchstorefailing
      - alert: HutchCertificateExpiring
        expr: hutch_certificate_expiry_timestamp_seconds - time() < clamp_max(hutch_certificate_lifetime_seconds / 6, 14 * 86400)
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: "The {{ $labels.certificate }} certificate that {{ $labels.instance }} knows is about to expire, or missing"
          runbook: docs/monitoring.md#hutchcertificateexpiring
      - alert: HutchTracesDropped
        expr: rate(hutch_trace_spans_total{result="failed"}[5m]) > 0
        for: 30m
        labels: { severity: info }
        annotations:
          summary: "The collector doesn't take the spans of {{ $labels.instance }}"
          runbook: docs/monitoring.md#hutchtracesdropped

  - name: hutch-installation
    rules:
      - alert: HutchNodeSilent
        expr: max(hutch_nodes{condition="silent"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A replica doesn't hear from {{ $value }} nodes"
          runbook: docs/monitoring.md#hutchnodesilent
      - alert: HutchNodeLost
        expr: max(hutch_nodes{condition="lost"}) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value }} nodes are lost"
          runbook: docs/monitoring.md#hutchnodelost
      - alert: HutchDrainStuck
        expr: max(hutch_drain_stuck_sandboxes) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "A drain can't move {{ $value }} sandboxes"
          runbook: docs/monitoring.md#hutchdrainstuck
      - alert: HutchCapacityLow
        expr: max(hutch_places_free) <= 0.1 * max(hutch_places)
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: At most a tenth of the places for sandboxes are free
          runbook: docs/monitoring.md#hutchcapacitylow
      - alert: HutchCreatesWaiting
        expr: max(hutch_line_wait_seconds{awaits="node"}) > 60
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Creates wait over a minute for a node
          runbook: docs/monitoring.md#hutchcreateswaiting
      - alert: HutchAuditNotSealed
        expr: max(hutch_audit_seal_lag_seconds) > 60
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Audit records are not being chained
          runbook: docs/monitoring.md#hutchauditnotsealed
      - alert: HutchSinksLagging
        expr: max(hutch_sink_lag_seconds{state="healthy"}) > 900
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A sink that takes what it is sent is over 15 minutes behind
          runbook: docs/monitoring.md#hutchsinkslagging
      - alert: HutchStripeLagging
        expr: max(hutch_stripe_lag_seconds) > 3600
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Usage has waited over an hour to reach Stripe
          runbook: docs/monitoring.md#hutchstripelagging
      - alert: HutchBillingDiffers
        expr: max(hutch_billing_differences) > 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: Hutch's books and Stripe's differ
          runbook: docs/monitoring.md#hutchbillingdiffers

  - name: hutch-nodes
    rules:
      - alert: HutchNodeLeaseLow
        expr: hutch_node_lease_left_seconds < 0.5 * hutch_node_lease_seconds
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: "Sandboxes on {{ $labels.instance }} are about to lose their network, or have"
          runbook: docs/monitoring.md#hutchnodeleaselow
      - alert: HutchNodeDiskLow
        expr: hutch_node_disk_free_bytes < 0.1 * hutch_node_disk_size_bytes
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Less than a tenth of the disk pool of {{ $labels.instance }} is free"
          runbook: docs/monitoring.md#hutchnodedisklow
      - alert: HutchNodeSpoolFilling
        expr: hutch_node_spool_bytes > 0.25 * hutch_node_spool_max_bytes
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Network records pile up on {{ $labels.instance }}"
          runbook: docs/monitoring.md#hutchnodespoolfilling
      - alert: HutchNodeUsageBacklog
        expr: hutch_node_usage_windows > 0.25 * hutch_node_usage_windows_max
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Usage piles up on {{ $labels.instance }}"
          runbook: docs/monitoring.md#hutchnodeusagebacklog
