# For `promtool test rules`. Each alert stays quiet through an hour of what its comment says, and fires once things get worse.
# Most share one test, as promtool evaluates every rule for each.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      # HutchProcessDown: a target that is down and was never Hutch.
      - { series: 'up{job="hutch", instance="a"}', values: 1x60 0x100 }
      - { series: 'hutch_build_info{job="hutch", instance="a", command="serve"}', values: 1x60 stale }
      - { series: 'up{job="other", instance="b"}', values: 0x160 }
      # HutchUnready: a restart of five minutes.
      - { series: 'hutch_ready{job="hutch", instance="a"}', values: 1x54 0x4 1 0x100 }
      # HutchDatabaseDown: one failed probe.
      - { series: 'hutch_database_up', values: 1x58 0 1 0x100 }
      # HutchDatabasePoolExhausted: half a call waiting on average.
      - { series: 'hutch_database_wait_seconds_total', values: 0+30x60 2100+300x100 }
      # HutchRequestsFailing: 1% failing under a flood of refusals.
      - { series: 'hutch_requests_total{server="replica", route="x", result="ok"}', values: 0+6000x60 366000+6000x100 }
      - { series: 'hutch_requests_total{server="replica", route="x", result="refused"}', values: 0+600000x60 36600000+600000x100 }
      - { series: 'hutch_requests_total{server="replica", route="x", result="failed"}', values: 0+60x60 4200+600x100 }
      # HutchCreatesSlow: slow creates that are not from a pool.
      - { series: 'hutch_create_duration_seconds_bucket{from_pool="true", le="0.01"}', values: 0+60x60 3600+0x100 }
      - { series: 'hutch_create_duration_seconds_bucket{from_pool="true", le="1"}', values: 0+60x60 3660+60x100 }
      - { series: 'hutch_create_duration_seconds_bucket{from_pool="true", le="+Inf"}', values: 0+60x60 3660+60x100 }
      - { series: 'hutch_create_duration_seconds_bucket{from_pool="false", le="0.01"}', values: 0+0x60 0+0x100 }
      - { series: 'hutch_create_duration_seconds_bucket{from_pool="false", le="1"}', values: 0+600x60 36000+0x100 }
      - { series: 'hutch_create_duration_seconds_bucket{from_pool="false", le="+Inf"}', values: 0+600x60 36000+0x100 }
      # HutchTaskFailing: a failure before the last success.
      - { series: 'hutch_task_last_success_timestamp_seconds{task="seal"}', values: 20x160 }
      - { series: 'hutch_task_last_failure_timestamp_seconds{task="seal"}', values: 10x60 3600x100 }
      # HutchRepairsFailing: one failure a minute.
      - { series: 'hutch_repairs_total{result="failed"}', values: 0+1x60 80+20x100 }
      - { series: 'hutch_repairs_total{result="ok"}', values: 0+600x60 36600+600x100 }
      # HutchStoreFailing: 1% failing.
      - { series: 'hutch_store_failures_total{operation="put"}', values: 0+1x60 110+50x100 }
      - { series: 'hutch_store_duration_seconds_count{operation="put"}', values: 0+100x60 6100+100x100 }
      # HutchCertificateExpiring: a certificate of six hours with over one left, and one of ten years with a month.
      - { series: 'hutch_certificate_expiry_timestamp_seconds{certificate="node"}', values: 9000x160 }
      - { series: 'hutch_certificate_lifetime_seconds{certificate="node"}', values: 21600x160 }
      - { series: 'hutch_certificate_expiry_timestamp_seconds{certificate="authority"}', values: 2592000x160 }
      - { series: 'hutch_certificate_lifetime_seconds{certificate="authority"}', values: 315360000x160 }
      # HutchTracesDropped: spans that are taken.
      - { series: 'hutch_trace_spans_total{result="ok"}', values: 0+60x60 3600+0x100 }
      - { series: 'hutch_trace_spans_total{result="failed"}', values: 0+0x60 60+60x100 }
      # HutchNodeSilent: a restart of two minutes.
      - { series: 'hutch_nodes{condition="silent"}', values: 0x57 1x1 0 1x100 }
      - { series: 'hutch_nodes{condition="cordoned"}', values: 1x160 }
      # HutchNodeLost: a node that is revoked.
      - { series: 'hutch_nodes{condition="lost"}', values: 0x60 1x100 }
      - { series: 'hutch_nodes{condition="revoked"}', values: 1x160 }
      # HutchDrainStuck: a wait of ten minutes for room.
      - { series: 'hutch_drain_stuck_sandboxes', values: 0x39 3x9 0x10 3x100 }
      # HutchCapacityLow: a fifth free, and later no node that takes any.
      - { series: 'hutch_places_free', values: 200x60 0x100 }
      - { series: 'hutch_places', values: 1000x60 0x100 }
      # HutchCreatesWaiting: a long wait for an org's own quota.
      - { series: 'hutch_line_wait_seconds{awaits="node"}', values: 30x60 120x100 }
      - { series: 'hutch_line_wait_seconds{awaits="quota"}', values: 500x160 }
      # HutchAuditNotSealed: old records from a node that was away, which are sealed at once.
      - { series: 'hutch_audit_seal_lag_seconds', values: 0x58 3000 0 100+60x100 }
      # HutchSinksLagging: a tenant's sink that is failing.
      - { series: 'hutch_sink_lag_seconds{state="healthy"}', values: 600x60 1000x100 }
      - { series: 'hutch_sink_lag_seconds{state="failing"}', values: 90000x160 }
      # HutchStripeLagging: a wait of ten minutes.
      - { series: 'hutch_stripe_lag_seconds', values: 600x60 4000x100 }
      # HutchBillingDiffers: a difference that soon goes.
      - { series: 'hutch_billing_differences', values: 0x29 1x29 0 1x100 }
      # HutchNodeLeaseLow: a lease that is renewed when a quarter has gone.
      - { series: 'hutch_node_lease_left_seconds', values: 220x60 100x100 }
      - { series: 'hutch_node_lease_seconds', values: 300x160 }
      # HutchNodeDiskLow: a fifth free.
      - { series: 'hutch_node_disk_free_bytes', values: 200x60 50x100 }
      - { series: 'hutch_node_disk_size_bytes', values: 1000x160 }
      # HutchNodeSpoolFilling: a tenth used.
      - { series: 'hutch_node_spool_bytes', values: 100x60 300x100 }
      - { series: 'hutch_node_spool_max_bytes', values: 1000x160 }
      # HutchNodeUsageBacklog: a tenth used.
      - { series: 'hutch_node_usage_windows', values: 100x60 300x100 }
      - { series: 'hutch_node_usage_windows_max', values: 1000x160 }
    promql_expr_test:
      - { eval_time: 60m, expr: 'count_over_time(ALERTS{alertname="HutchProcessDown", alertstate="firing"}[1h])', exp_samples: [] }
      - { eval_time: 150m, expr: 'count(ALERTS{alertname="HutchProcessDown", alertstate="firing"})', exp_samples: [{ value: 1 }] }
      - { eval_time: 60m, expr: 'count_over_time(ALERTS{alertname="HutchUnready", alertstate="firing"}[1h])', exp_samples: [] }
      - { eval_time: 150m, expr: 'count(ALERTS{alertname="HutchUnready", alertstate="firing"})', exp_samples: [{ value: 1 }] }
      - { eval_time: 60m, expr: 'count_over_time(ALERTS{alertname="HutchDatabaseDown", alertstate="firing"}[1h])', exp_samples: [] }
      - { eval_time: 150m, expr: 'count(ALERTS{alertname="HutchDatabaseDown", alertstate="firing"})', exp_samples: [{ value: 1 }] }
      - { eval_time: 60m, expr: 'count_over_time(ALERTS{alertname="HutchDatabasePoolExhausted", alertstate="firing"}[1h])', exp_samples: [] }
      - { eval_time: 150m, expr: 'count(ALERTS{alertname="HutchDatabasePoolExhausted", alertstate="firing"})', exp_samples: [{ value: 1 }] }
      - { eval_time: 60m, expr: 'count_over_time(ALERTS{alertname="HutchRequestsFailing", alertstate="firing"}[1h])', exp_samples: [] }
      - { eval_time: 150m, expr: 'count(ALERTS{alertname="HutchRequestsFailing", alertstate="firing"})', exp_samples: [{ value: 1 }] }
      - { eval_time: 60m, expr: 'count_over_time(ALERTS{alertname="HutchCreatesSlow", alertstate="firing"}[1h])', exp_samples: [] }
      - { eval_time: 150m, expr: 'count(ALERTS{alertname="HutchCreatesSlow", alertstate="firing"})', exp_samples: [{ value: 1 }] }
      - { eval_time: 60m, expr: 'count_over_time(ALERTS{alertname="HutchTaskFailing", alertstate="firing"}[1h])', exp_samples: [] }
      - { eval_time: 150m, expr: 'count(ALERTS{alertname="HutchTaskFailing", alertstate="firing"})', exp_samples: [{ value: 1 }] }
      - { eval_time: 60m, expr: 'count_over_time(ALERTS{alertname="HutchRepairsFailing", alertstate="firing"}[1h])', exp_samples: [] }
      - { eval_time: 150m, expr: 'count(ALERTS{alertname="HutchRepairsFailing", alertstate="firing"})', exp_samples: [{ value: 1 }] }
      - { eval_time: 60m, expr: 'count_over_time(ALERTS{alertname="HutchStoreFailing", alertstate="firing"}[1h])', exp_samples: [] }
      - { eval_time: 150m, expr: 'count(ALERTS{alertname="HutchStoreFailing", alertstate="firing"})', exp_samples: [{ value: 1 }] }
      - { eval_time: 60m, expr: 'count_over_time(ALERTS{alertname="HutchCertificateExpiring", alertstate="firing"}[1h])', exp_samples: [] }
      - { eval_time: 150m, expr: 'count(ALERTS{alertname="HutchCertificateExpiring", alertstate="firing"})', exp_samples: [{ value: 1 }] }
      - { eval_time: 60m, expr: 'count_over_time(ALERTS{alertname="HutchTracesDropped", alertstate="firing"}[1h])', exp_samples: [] }
      - { eval_time: 150m, expr: 'count(ALERTS{alertname="HutchTracesDropped", alertstate="firing"})', exp_samples: [{ value: 1 }] }
      - { eval_time: 60m, expr: 'count_over_time(ALERTS{alertname="HutchNodeSilent", alertstate="firing"}[1h])', exp_samples: [] }
      - { eval_time: 150m, expr: 'count(ALERTS{alertname="HutchNodeSilent", alertstate="firing"})', exp_samples: [{ value: 1 }] }
      - { eval_time: 60m, expr: 'count_over_time(ALERTS{alertname="HutchNodeLost", alertstate="firing"}[1h])', exp_samples: [] }
      - { eval_time: 150m, expr: 'count(ALERTS{alertname="HutchNodeLost", alertstate="firing"})', exp_samples: [{ value: 1 }] }
      - { eval_time: 60m, expr: 'count_over_time(ALERTS{alertname="HutchDrainStuck", alertstate="firing"}[1h])', exp_samples: [] }
      - { eval_time: 150m, expr: 'count(ALERTS{alertname="HutchDrainStuck", alertstate="firing"})', exp_samples: [{ value: 1 }] }
      - { eval_time: 60m, expr: 'count_over_time(ALERTS{alertname="HutchCapacityLow", alertstate="firing"}[1h])', exp_samples: [] }
      - { eval_time: 150m, expr: 'count(ALERTS{alertname="HutchCapacityLow", alertstate="firing"})', exp_samples: [{ value: 1 }] }
      - { eval_time: 60m, expr: 'count_over_time(ALERTS{alertname="HutchCreatesWaiting", alertstate="firing"}[1h])', exp_samples: [] }
      - { eval_time: 150m, expr: 'count(ALERTS{alertname="HutchCreatesWaiting", alertstate="firing"})', exp_samples: [{ value: 1 }] }
      - { eval_time: 60m, expr: 'count_over_time(ALERTS{alertname="HutchAuditNotSealed", alertstate="firing"}[1h])', exp_samples: [] }
      - { eval_time: 150m, expr: 'count(ALERTS{alertname="HutchAuditNotSealed", alertstate="firing"})', exp_samples: [{ value: 1 }] }
      - { eval_time: 60m, expr: 'count_over_time(ALERTS{alertname="HutchSinksLagging", alertstate="firing"}[1h])', exp_samples: [] }
      - { eval_time: 150m, expr: 'count(ALERTS{alertname="HutchSinksLagging", alertstate="firing"})', exp_samples: [{ value: 1 }] }
      - { eval_time: 60m, expr: 'count_over_time(ALERTS{alertname="HutchStripeLagging", alertstate="firing"}[1h])', exp_samples: [] }
      - { eval_time: 150m, expr: 'count(ALERTS{alertname="HutchStripeLagging", alertstate="firing"})', exp_samples: [{ value: 1 }] }
      - { eval_time: 60m, expr: 'count_over_time(ALERTS{alertname="HutchBillingDiffers", alertstate="firing"}[1h])', exp_samples: [] }
      - { eval_time: 150m, expr: 'count(ALERTS{alertname="HutchBillingDiffers", alertstate="firing"})', exp_samples: [{ value: 1 }] }
      - { eval_time: 60m, expr: 'count_over_time(ALERTS{alertname="HutchNodeLeaseLow", alertstate="firing"}[1h])', exp_samples: [] }
      - { eval_time: 150m, expr: 'count(ALERTS{alertname="HutchNodeLeaseLow", alertstate="firing"})', exp_samples: [{ value: 1 }] }
      - { eval_time: 60m, expr: 'count_over_time(ALERTS{alertname="HutchNodeDiskLow", alertstate="firing"}[1h])', exp_samples: [] }
      - { eval_time: 150m, expr: 'count(ALERTS{alertname="HutchNodeDiskLow", alertstate="firing"})', exp_samples: [{ value: 1 }] }
      - { eval_time: 60m, expr: 'count_over_time(ALERTS{alertname="HutchNodeSpoolFilling", alertstate="firing"}[1h])', exp_samples: [] }
      - { eval_time: 150m, expr: 'count(ALERTS{alertname="HutchNodeSpoolFilling", alertstate="firing"})', exp_samples: [{ value: 1 }] }
      - { eval_time: 60m, expr: 'count_over_time(ALERTS{alertname="HutchNodeUsageBacklog", alertstate="firing"}[1h])', exp_samples: [] }
      - { eval_time: 150m, expr: 'count(ALERTS{alertname="HutchNodeUsageBacklog", alertstate="firing"})', exp_samples: [{ value: 1 }] }
  - interval: 1m
    input_series:
      # HutchNoReplicaReady: one replica of two, and later only a node.
      - { series: 'hutch_ready{job="hutch", instance="a"}', values: 1x60 0x100 }
      - { series: 'hutch_build_info{job="hutch", instance="a", command="serve"}', values: 1x160 }
      - { series: 'hutch_ready{job="hutch", instance="b"}', values: 0x160 }
      - { series: 'hutch_build_info{job="hutch", instance="b", command="serve"}', values: 1x160 }
      - { series: 'hutch_ready{job="hutch", instance="n"}', values: 1x160 }
      - { series: 'hutch_build_info{job="hutch", instance="n", command="node"}', values: 1x160 }
    promql_expr_test:
      - { eval_time: 60m, expr: 'count_over_time(ALERTS{alertname="HutchNoReplicaReady", alertstate="firing"}[1h])', exp_samples: [] }
      - { eval_time: 150m, expr: 'count(ALERTS{alertname="HutchNoReplicaReady", alertstate="firing"})', exp_samples: [{ value: 1 }] }
