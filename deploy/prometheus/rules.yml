# Alerts on Outfeed's servers and on the jobs that log to them. They expect the scrape job to be named outfeed.
# `promtool test rules rules_test.yml` tests them.

groups:
  - name: outfeed-server
    rules:
      - alert: OutfeedDown
        expr: up{job="outfeed"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped. If it is down, jobs are filling their spools."

      - alert: OutfeedCannotWrite
        expr: outfeed_store_writable == 0 or increase(outfeed_commit_failures_total[2m]) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot store batches. Check its disk and its log."

      - alert: OutfeedDiskFillingUp
        expr: predict_linear(outfeed_store_free_bytes[6h], 24 * 3600) < 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "At this rate the disk of {{ $labels.instance }} is full within a day. Delete runs, or set retention."

      - alert: OutfeedStoreDamaged
        # Damage lasts, so this fires until the server is restarted.
        expr: outfeed_store_damage_total > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} found damage in its store. Its log names the place."

      - alert: OutfeedSlowCommits
        expr: histogram_quantile(0.99, rate(outfeed_commit_seconds_bucket[5m])) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "One commit in a hundred takes over a second on {{ $labels.instance }}."

      - alert: OutfeedOverloaded
        expr: rate(outfeed_pool_refused_tasks_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.pool }} queue of {{ $labels.instance }} keeps filling, and calls are refused."

      - alert: OutfeedCallsFailing
        expr: increase(outfeed_rpc_faults_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Calls fail inside {{ $labels.instance }}. Its log has the cause."

      - alert: OutfeedNearStreamLimit
        expr: outfeed_open_streams / outfeed_open_streams_limit > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has nearly as many streams open as max_streams allows."

      - alert: OutfeedManyRefusals
        expr: rate(outfeed_access_refusals_total[5m]) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps refusing tokens. Its log has the callers' addresses."

      - alert: OutfeedCertificateExpiring
        expr: outfeed_tls_certificate_expiry_timestamp_seconds - time() < 14 * 24 * 3600
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.instance }} has less than two weeks left."

  - name: outfeed-jobs
    rules:
      - alert: OutfeedDataRejected
        expr: increase(outfeed_ingest_rejected_batches_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} rejected some of what a job logged. `outfeed show` gives a run's gaps."

      # A run that the watchdog stops, or that dies, is no longer running and loses its series. These three outlast it.
      - alert: OutfeedLossNotFinite
        expr: sum(increase(outfeed_alerts_total{rule="non_finite_loss"}[10m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "A job's loss became NaN or infinite. The dashboard shows the run, and `outfeed why` the cause."

      - alert: OutfeedJobHung
        expr: sum by (rule) (increase(outfeed_alerts_total{rule=~"silent_rank|stalled_run"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A job has hung or died ({{ $labels.rule }}). The dashboard shows the run."

      - alert: OutfeedWatchdogAlerted
        expr: sum by (rule) (increase(outfeed_alerts_total{rule!~"non_finite_loss|silent_rank|stalled_run"}[10m])) > 0
        labels: {severity: info}
        annotations:
          summary: "The watchdog's rule {{ $labels.rule }} fired. The dashboard shows for which run."

      - alert: OutfeedWebhookFailing
        expr: >-
          sum(increase(outfeed_webhook_failures_total[15m])) > 0
          unless sum(increase(outfeed_webhook_deliveries_total[15m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The watchdog's alerts are not reaching their webhook. The server's log has the cause."

      - alert: OutfeedRunNotFinite
        # A value times zero is zero unless the value is NaN or infinite.
        expr: count by (project, run, series) (outfeed_run_value * 0 != 0)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.series }} of {{ $labels.run }} is NaN or infinite. `outfeed why` tells where it began."

      - alert: OutfeedRunStalled
        # Compared with itself, and not with the present, so that the job's clock does not matter.
        expr: >-
          max by (project, run)
          (outfeed_run_logged_timestamp_seconds == outfeed_run_logged_timestamp_seconds offset 30m)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.run }} is connected, but has logged nothing for half an hour."
