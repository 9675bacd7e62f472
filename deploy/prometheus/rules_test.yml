# Each alert fires for a sick server or run, and not for the healthy one beside it. Samples are a minute apart.

rule_files:
  - rules.yml

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="outfeed", instance="bad"}', values: 0x10}
      - {series: 'up{job="outfeed", instance="good"}', values: 1 1 1 1 0 1x5}
    alert_rule_test:
      - alertname: OutfeedDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: outfeed, instance: bad}
            exp_annotations:
              summary: "bad cannot be scraped. If it is down, jobs are filling their spools."

  - interval: 1m
    input_series:
      - {series: 'outfeed_store_writable{instance="bad"}', values: 0x10}
      - {series: 'outfeed_store_writable{instance="good"}', values: 1x10}
      - {series: 'outfeed_commit_failures_total{instance="failing"}', values: 0+1x10}
      - {series: 'outfeed_commit_failures_total{instance="good"}', values: 0 1x9}
    alert_rule_test:
      - alertname: OutfeedCannotWrite
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad}
            exp_annotations:
              summary: "bad cannot store batches. Check its disk and its log."
          - exp_labels: {severity: critical, instance: failing}
            exp_annotations:
              summary: "failing cannot store batches. Check its disk and its log."

  - interval: 1m
    input_series:
      - {series: 'outfeed_store_free_bytes{instance="bad"}', values: 1000-1x120}
      - {series: 'outfeed_store_free_bytes{instance="good"}', values: 100000-1x120}
    alert_rule_test:
      - alertname: OutfeedDiskFillingUp
        eval_time: 90m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: "At this rate the disk of bad is full within a day. Delete runs, or set retention."

  - interval: 1m
    input_series:
      - {series: 'outfeed_store_damage_total{instance="bad"}', values: 0 1x60}
      - {series: 'outfeed_store_damage_total{instance="good"}', values: 0x61}
    alert_rule_test:
      - alertname: OutfeedStoreDamaged
        eval_time: 1h
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad}
            exp_annotations:
              summary: "bad found damage in its store. Its log names the place."

  - interval: 1m
    input_series:
      - {series: 'outfeed_commit_seconds_bucket{le="1", instance="bad"}', values: 0+90x30}
      - {series: 'outfeed_commit_seconds_bucket{le="1", instance="good"}', values: 0+100x30}
      - {series: 'outfeed_commit_seconds_bucket{le="10", instance="bad"}', values: 0+100x30}
      - {series: 'outfeed_commit_seconds_bucket{le="10", instance="good"}', values: 0+100x30}
      - {series: 'outfeed_commit_seconds_bucket{le="+Inf", instance="bad"}', values: 0+100x30}
      - {series: 'outfeed_commit_seconds_bucket{le="+Inf", instance="good"}', values: 0+100x30}
    alert_rule_test:
      - alertname: OutfeedSlowCommits
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: "One commit in a hundred takes over a second on bad."

  - interval: 1m
    input_series:
      - {series: 'outfeed_pool_refused_tasks_total{pool="decode", instance="bad"}', values: 0+1x20}
      - {series: 'outfeed_pool_refused_tasks_total{pool="decode", instance="good"}', values: 0x10 50x9}
    alert_rule_test:
      - alertname: OutfeedOverloaded
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, pool: decode, instance: bad}
            exp_annotations:
              summary: "The decode queue of bad keeps filling, and calls are refused."

  - interval: 1m
    input_series:
      - {series: 'outfeed_rpc_faults_total{instance="bad"}', values: 0x12 1x5}
      - {series: 'outfeed_rpc_faults_total{instance="good"}', values: 0 1x20}
    alert_rule_test:
      - alertname: OutfeedCallsFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: "Calls fail inside bad. Its log has the cause."

  - interval: 1m
    input_series:
      - {series: 'outfeed_open_streams{instance="bad"}', values: 95x10}
      - {series: 'outfeed_open_streams{instance="good"}', values: 80x10}
      - {series: 'outfeed_open_streams_limit{instance="bad"}', values: 100x10}
      - {series: 'outfeed_open_streams_limit{instance="good"}', values: 100x10}
    alert_rule_test:
      - alertname: OutfeedNearStreamLimit
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: "bad has nearly as many streams open as max_streams allows."

  - interval: 1m
    input_series:
      - {series: 'outfeed_access_refusals_total{instance="bad"}', values: 0+120x20}
      - {series: 'outfeed_access_refusals_total{instance="good"}', values: 0+5x20}
    alert_rule_test:
      - alertname: OutfeedManyRefusals
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: "bad keeps refusing tokens. Its log has the callers' addresses."

  - interval: 1m
    input_series:
      - {series: 'outfeed_tls_certificate_expiry_timestamp_seconds{instance="bad"}', values: 1000000x5}
      - {series: 'outfeed_tls_certificate_expiry_timestamp_seconds{instance="good"}', values: 2000000x5}
    alert_rule_test:
      - alertname: OutfeedCertificateExpiring
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: "The certificate of bad has less than two weeks left."

  - interval: 1m
    input_series:
      - {series: 'outfeed_ingest_rejected_batches_total{instance="bad"}', values: 0x12 1x5}
      - {series: 'outfeed_ingest_rejected_batches_total{instance="good"}', values: 0 1x20}
    alert_rule_test:
      - alertname: OutfeedDataRejected
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: "bad rejected some of what a job logged. `outfeed show` gives a run's gaps."

  - interval: 1m
    input_series:
      - {series: 'outfeed_alerts_total{rule="divergence", instance="bad"}', values: 0 0 1x5}
      - {series: 'outfeed_alerts_total{rule="divergence", instance="good"}', values: 0 0 2x5}
      - {series: 'outfeed_alerts_total{rule="plateau", instance="bad"}', values: 3x7}
      - {series: 'outfeed_alerts_total{rule="non_finite_loss", instance="bad"}', values: 0 0 0 0 0 0 1x3}
      - {series: 'outfeed_alerts_total{rule="silent_rank", instance="bad"}', values: 0 0 1x5}
    alert_rule_test:
      - {alertname: OutfeedLossNotFinite, eval_time: 5m}
      - alertname: OutfeedLossNotFinite
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "A job's loss became NaN or infinite. The dashboard shows the run, and `outfeed why` the cause."
      - alertname: OutfeedJobHung
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, rule: silent_rank}
            exp_annotations:
              summary: "A job has hung or died (silent_rank). The dashboard shows the run."
      - alertname: OutfeedWatchdogAlerted
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: info, rule: divergence}
            exp_annotations:
              summary: "The watchdog's rule divergence fired. The dashboard shows for which run."

  - interval: 1m
    input_series:
      - {series: 'outfeed_run_value{series="loss", project="p", run="p/bad", instance="bad"}', values: 1 NaN NaN NaN NaN NaN}
      - {series: 'outfeed_run_value{series="loss", project="p", run="p/bad", instance="good"}', values: 1 NaN NaN NaN NaN NaN}
      - {series: 'outfeed_run_value{series="aux_loss", project="p", run="p/bad"}', values: 1 -Inf -Inf -Inf -Inf -Inf}
      - {series: 'outfeed_run_value{project="p", run="p/good", series="loss"}', values: 1 0 -1 NaN 1e300 -2}
    alert_rule_test:
      - alertname: OutfeedRunNotFinite
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, series: loss, project: p, run: p/bad}
            exp_annotations:
              summary: "loss of p/bad is NaN or infinite. `outfeed why` tells where it began."
          - exp_labels: {severity: critical, series: aux_loss, project: p, run: p/bad}
            exp_annotations:
              summary: "aux_loss of p/bad is NaN or infinite. `outfeed why` tells where it began."

  - interval: 1m
    input_series:
      - {series: 'outfeed_run_logged_timestamp_seconds{project="p", run="p/bad"}', values: 0+10x5 50x50}
      - {series: 'outfeed_run_logged_timestamp_seconds{project="p", run="p/good"}', values: 0+1x55}
    alert_rule_test:
      - alertname: OutfeedRunStalled
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, project: p, run: p/bad}
            exp_annotations:
              summary: "p/bad is connected, but has logged nothing for half an hour."

  - interval: 1m
    input_series:
      - {series: outfeed_webhook_failures_total, values: 0+1x12}
      - {series: outfeed_webhook_deliveries_total, values: 0x10 1 1}
    alert_rule_test:
      - alertname: OutfeedWebhookFailing
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "The watchdog's alerts are not reaching their webhook. The server's log has the cause."
      - {alertname: OutfeedWebhookFailing, eval_time: 12m}
