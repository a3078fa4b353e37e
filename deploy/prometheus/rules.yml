# Replicas export their leader's numbers, so the rules take the greatest and never the sum.
groups:
  - name: surefoot
    rules:
      # Not increase(): after a crash a counter steps back to its checkpoint, which increase() would
      # take for a reset and a leap by the whole count.
      - record: model:surefoot_global_alarms:growth15m
        expr: max by (job, model) (surefoot_global_alarms_total - min_over_time(surefoot_global_alarms_total[15m]))
      - record: model:surefoot_records_read:growth15m
        expr: max by (job, model) (surefoot_records_read_total - min_over_time(surefoot_records_read_total[15m]))
      - record: model:surefoot_rows_predicted:growth15m
        expr: max by (job, model) (surefoot_rows_predicted_total - min_over_time(surefoot_rows_predicted_total[15m]))
      - record: model:surefoot_events_learned:growth15m
        expr: max by (job, model) (surefoot_events_learned_total - min_over_time(surefoot_events_learned_total[15m]))
      - record: model:surefoot_events_rejected:growth15m
        expr: max by (job, model) (surefoot_events_rejected_total - min_over_time(surefoot_events_rejected_total[15m]))
      - record: model:surefoot_dead_letters:growth15m
        expr: max by (job, model) (surefoot_dead_letters_total - min_over_time(surefoot_dead_letters_total[15m]))
      - record: model:surefoot_expired_rows:growth15m
        expr: max by (job, model) (surefoot_expired_rows_total - min_over_time(surefoot_expired_rows_total[15m]))
      - record: model:surefoot_incidents:growth1d
        expr: max by (job, model) (surefoot_incidents_total - min_over_time(surefoot_incidents_total[1d]))
      - record: model:surefoot_lag_events:sum
        expr: sum by (job, model) (max by (job, model, topic, partition) (surefoot_lag_events))

      - alert: SurefootDrift
        expr: model:surefoot_global_alarms:growth15m > 0
        labels:
          severity: info
        annotations:
          summary: The model's error has risen, and Surefoot is adapting.
          description: >-
            {{ $of := printf "{job=%q, model=%q}" $labels.job $labels.model -}}
            Features that moved:
            {{- range printf "sort_desc(max by (feature) (surefoot_feature_drift_distance%s))" $of | query }}
            {{ .Labels.feature }}{{ else }} none{{ end }}.
            Error:
            {{- range printf "max by (stage) (surefoot_incident_error%s)" $of | query | sortByLabel "stage" }}
            {{ .Labels.stage }}={{ printf "%.4g" .Value }}{{ end }}.
            Done so far:
            {{- range printf "max by (action) (surefoot_incident_actions%s)" $of | query | sortByLabel "action" }}
            {{ .Labels.action }}={{ .Value }}{{ end }}.
          runbook_url: docs/runbook.md#surefootdrift

      - alert: SurefootDriftWithoutRecovery
        expr: |
          max by (job, model) (surefoot_incident_error_ratio) > 1.3
          and model:surefoot_events_learned:growth15m > 0
          and model:surefoot_incidents:growth1d > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: The error is still {{ printf "%.3g" $value }} times what it was before the drift.
          runbook_url: docs/runbook.md#surefootdriftwithoutrecovery

      - alert: SurefootLearnerStalled
        expr: |
          time() - max by (job, model) (surefoot_learner_heartbeat_timestamp_seconds) > 120
          or (model:surefoot_lag_events:sum > 0 and max by (job, model) (changes(surefoot_records_read_total[5m])) == 0)
          or max by (job, model) (surefoot_learner_up unless on (job, model) surefoot_learner_heartbeat_timestamp_seconds)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The learner has stopped or cannot start, so predictions come from an ageing model or none.
          runbook_url: docs/runbook.md#surefootlearnerstalled

      - alert: SurefootReplicaStale
        expr: |
          max by (job, model, instance) (surefoot_snapshot_age_seconds) > 60
          and on (job, model) min by (job, model) (surefoot_snapshot_age_seconds) <= 60
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: This instance serves a snapshot that is {{ $value | humanizeDuration }} old, and the learner has newer ones.
          runbook_url: docs/runbook.md#surefootreplicastale

      - alert: SurefootLagGrowing
        expr: model:surefoot_lag_events:sum > 1000 and deriv(model:surefoot_lag_events:sum[10m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Events come faster than they are learned.
          runbook_url: docs/runbook.md#surefootlaggrowing

      - alert: SurefootLabelsMissing
        expr: |
          (model:surefoot_rows_predicted:growth15m > 0 and model:surefoot_events_learned:growth15m == 0)
          or model:surefoot_expired_rows:growth15m > model:surefoot_events_learned:growth15m
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: Rows keep coming, and all or most of them get no label.
          runbook_url: docs/runbook.md#surefootlabelsmissing

      - alert: SurefootRejectionRateHigh
        expr: |
          model:surefoot_events_rejected:growth15m
            / (model:surefoot_records_read:growth15m + model:surefoot_events_rejected:growth15m
               - model:surefoot_dead_letters:growth15m)
          > 0.05
        for: 20m
        labels:
          severity: warning
        annotations:
          summary: "{{ humanizePercentage $value }} of events are rejected."
          runbook_url: docs/runbook.md#surefootrejectionratehigh

      - alert: SurefootCheckpointStale
        expr: |
          time() - max by (job, model) (surefoot_checkpoint_timestamp_seconds) > 900
          and model:surefoot_records_read:growth15m > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Events are being learned and not saved.
          runbook_url: docs/runbook.md#surefootcheckpointstale

      - alert: SurefootFeatureNeverSent
        expr: max by (job, model) (surefoot_features_never_sent) > 0
        labels:
          severity: warning
        annotations:
          summary: Labelled rows have a feature that /predict never gets.
          runbook_url: docs/runbook.md#surefootfeatureneversent

      - alert: SurefootSourceDown
        expr: min by (job, model) (surefoot_source_up) == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The learner cannot use its topic or log.
          runbook_url: docs/runbook.md#surefootsourcedown

      - alert: SurefootDown
        expr: |
          up == 0
          and on (job, instance) (up{job="surefoot"} or last_over_time(surefoot_model_version[1d]))
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Prometheus cannot scrape the service.
          runbook_url: docs/runbook.md#surefootdown
