# Run with `promtool test rules rules.test.yml`. A check without exp_samples expects no alert at all.
rule_files: [rules.yml]
evaluation_interval: 1m
tests:
  - name: an idle service, which stopped in an open incident with rows waiting
    interval: 1m
    input_series:
      - series: up{job="surefoot", instance="a"}
        values: 1x180
      - series: surefoot_global_alarms_total{job="surefoot", instance="a", model="default"}
        values: 3x180
      - series: surefoot_incidents_total{job="surefoot", instance="a", model="default"}
        values: 2 3x179
      - series: surefoot_incident_error_ratio{job="surefoot", instance="a", model="default"}
        values: 2x180
      - series: surefoot_records_read_total{job="surefoot", instance="a", model="default"}
        values: 900x180
      - series: surefoot_rows_predicted_total{job="surefoot", instance="a", model="default"}
        values: 900x180
      - series: surefoot_events_learned_total{job="surefoot", instance="a", model="default"}
        values: 900x180
      - series: surefoot_events_rejected_total{job="surefoot", instance="a", model="default"}
        values: 900x180
      - series: surefoot_dead_letters_total{job="surefoot", instance="a", model="default"}
        values: 900x180
      - series: surefoot_expired_rows_total{job="surefoot", instance="a", model="default"}
        values: 900x180
      - series: surefoot_lag_events{job="surefoot", instance="a", model="default", topic="t", partition="0"}
        values: 0x180
      - series: surefoot_learner_heartbeat_timestamp_seconds{job="surefoot", instance="a", model="default"}
        values: 0+60x180
      - series: surefoot_checkpoint_timestamp_seconds{job="surefoot", instance="a", model="default"}
        values: 0x180
      - series: surefoot_source_up{job="surefoot", instance="a", model="default"}
        values: 1x180
      - series: surefoot_features_never_sent{job="surefoot", instance="a", model="default"}
        values: 0x180
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[3h])
        eval_time: 3h

  - name: a busy service crashes, steps back to its checkpoint and works off the backlog
    interval: 1m
    input_series:
      - series: up{job="surefoot", instance="a"}
        values: 1x29 0 0 0 1x60
      - series: surefoot_global_alarms_total{job="surefoot", instance="a", model="default"}
        values: 5x29 stale _ _ 4x60
      - series: surefoot_records_read_total{job="surefoot", instance="a", model="default"}
        values: 0+6000x29 stale _ _ 173000+7000x60
      - series: surefoot_rows_predicted_total{job="surefoot", instance="a", model="default"}
        values: 0+6000x29 stale _ _ 173000+7000x60
      - series: surefoot_events_learned_total{job="surefoot", instance="a", model="default"}
        values: 0+6000x29 stale _ _ 173000+7000x60
      - series: surefoot_events_rejected_total{job="surefoot", instance="a", model="default"}
        values: 90000x29 stale _ _ 89999x60
      - series: surefoot_dead_letters_total{job="surefoot", instance="a", model="default"}
        values: 90000x29 stale _ _ 89999x60
      - series: surefoot_expired_rows_total{job="surefoot", instance="a", model="default"}
        values: 0x29 stale _ _ 0x60
      - series: surefoot_lag_events{job="surefoot", instance="a", model="default", topic="t", partition="0"}
        values: 10x29 stale _ _ 25000-1000x25 0x34
      - series: surefoot_learner_heartbeat_timestamp_seconds{job="surefoot", instance="a", model="default"}
        values: 0+60x29 stale _ _ 1980+60x60
      - series: surefoot_checkpoint_timestamp_seconds{job="surefoot", instance="a", model="default"}
        values: 0+60x29 stale _ _ 1740 2040+60x59
      - series: surefoot_source_up{job="surefoot", instance="a", model="default"}
        values: 1x29 stale _ _ 0 1x59
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[90m])
        eval_time: 90m

  - name: an alarm says what changed, what it cost and what was done, once for a leader and its replica
    interval: 1m
    input_series:
      - series: surefoot_global_alarms_total{job="surefoot", instance="a", model="default"}
        values: 0 0 1x30
      - series: surefoot_global_alarms_total{job="surefoot", instance="b", model="default"}
        values: 0 0 1x30
      - series: surefoot_global_alarms_total{job="surefoot", instance="a", model="other"}
        values: 0x32
      - series: surefoot_feature_drift_distance{job="surefoot", instance="a", model="default", feature="rain"}
        values: 0.3x32
      - series: surefoot_feature_drift_distance{job="surefoot", instance="a", model="default", feature="km"}
        values: 0.5x32
      - series: surefoot_feature_drift_distance{job="surefoot", instance="a", model="other", feature="age"}
        values: 0.9x32
      - series: surefoot_incident_error{job="surefoot", instance="a", model="default", stage="before"}
        values: 2x32
      - series: surefoot_incident_error{job="surefoot", instance="a", model="default", stage="peak"}
        values: 9.5x32
      - series: surefoot_incident_actions{job="surefoot", instance="a", model="default", action="refits"}
        values: 4x32
      - series: surefoot_incident_actions{job="surefoot", instance="b", model="default", action="refits"}
        values: 4x32
    promql_expr_test:
      - expr: count by (alertname, model) (ALERTS{alertstate="firing"})
        eval_time: 1m
      - expr: count by (alertname, model) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="SurefootDrift", model="default"}', value: 1}
      - expr: count by (alertname, model) (ALERTS{alertstate="firing"})
        eval_time: 20m
    alert_rule_test:
      - alertname: SurefootDrift
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: surefoot, model: default, severity: info}
            exp_annotations:
              summary: The model's error has risen, and Surefoot is adapting.
              description: "Features that moved: km rain. Error: before=2 peak=9.5. Done so far: refits=4."
              runbook_url: docs/runbook.md#surefootdrift

  - name: the error stays high, and at last recovers
    interval: 1m
    input_series:
      - series: surefoot_incidents_total{job="surefoot", instance="a", model="default"}
        values: 0 1x60
      - series: surefoot_incident_error_ratio{job="surefoot", instance="a", model="default"}
        values: 1 2x45 1x14
      - series: surefoot_events_learned_total{job="surefoot", instance="a", model="default"}
        values: 0+100x60
    promql_expr_test:
      - expr: count by (alertname, model) (ALERTS{alertstate="firing"})
        eval_time: 25m
      - expr: count by (alertname, model) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples:
          - {labels: '{alertname="SurefootDriftWithoutRecovery", model="default"}', value: 1}
      - expr: count by (alertname, model) (ALERTS{alertstate="firing"})
        eval_time: 50m

  - name: the heartbeat stops
    interval: 1m
    input_series:
      - series: surefoot_learner_heartbeat_timestamp_seconds{job="surefoot", instance="a", model="default"}
        values: 0+60x10 600x20
    promql_expr_test:
      - expr: count by (alertname, model) (ALERTS{alertstate="firing"})
        eval_time: 15m
      - expr: count by (alertname, model) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="SurefootLearnerStalled", model="default"}', value: 1}

  - name: one of several models never starts, though it is tried again and again
    interval: 1m
    input_series:
      - series: surefoot_learner_up{job="surefoot", instance="a", model="broken"}
        values: 0 0 1 0 0 1 0 0 1 0
      - series: surefoot_learner_up{job="surefoot", instance="a", model="default"}
        values: 1x9
      - series: surefoot_learner_heartbeat_timestamp_seconds{job="surefoot", instance="a", model="default"}
        values: _ _ 120+60x7
    promql_expr_test:
      - expr: count by (alertname, model) (ALERTS{alertstate="firing"})
        eval_time: 4m
      - expr: count by (alertname, model) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="SurefootLearnerStalled", model="broken"}', value: 1}

  - name: records wait and none is read
    interval: 1m
    input_series:
      - series: surefoot_lag_events{job="surefoot", instance="a", model="default", topic="t", partition="0"}
        values: 50x30
      - series: surefoot_records_read_total{job="surefoot", instance="a", model="default"}
        values: 0+100x10 1000x20
    promql_expr_test:
      - expr: count by (alertname, model) (ALERTS{alertstate="firing"})
        eval_time: 15m
      - expr: count by (alertname, model) (ALERTS{alertstate="firing"})
        eval_time: 22m
        exp_samples:
          - {labels: '{alertname="SurefootLearnerStalled", model="default"}', value: 1}

  - name: lag grows
    interval: 1m
    input_series:
      - series: surefoot_lag_events{job="surefoot", instance="a", model="default", topic="t", partition="0"}
        values: 0+500x30
    promql_expr_test:
      - expr: count by (alertname, model) (ALERTS{alertstate="firing"})
        eval_time: 15m
      - expr: count by (alertname, model) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="SurefootLagGrowing", model="default"}', value: 1}

  - name: a small lag is not counted again for a replica
    interval: 1m
    input_series:
      - series: surefoot_lag_events{job="surefoot", instance="a", model="default", topic="t", partition="0"}
        values: 600+10x30
      - series: surefoot_lag_events{job="surefoot", instance="b", model="default", topic="t", partition="0"}
        values: 600+10x30
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[30m])
        eval_time: 30m

  - name: labels stop
    interval: 1m
    input_series:
      - series: surefoot_rows_predicted_total{job="surefoot", instance="a", model="default"}
        values: 0+100x100
      - series: surefoot_events_learned_total{job="surefoot", instance="a", model="default"}
        values: 0+100x10 1000x90
    promql_expr_test:
      - expr: count by (alertname, model) (ALERTS{alertstate="firing"})
        eval_time: 70m
      - expr: count by (alertname, model) (ALERTS{alertstate="firing"})
        eval_time: 90m
        exp_samples:
          - {labels: '{alertname="SurefootLabelsMissing", model="default"}', value: 1}

  - name: most rows expire
    interval: 1m
    input_series:
      - series: surefoot_expired_rows_total{job="surefoot", instance="a", model="default"}
        values: 0+90x70
      - series: surefoot_events_learned_total{job="surefoot", instance="a", model="default"}
        values: 0+10x70
    promql_expr_test:
      - expr: count by (alertname, model) (ALERTS{alertstate="firing"})
        eval_time: 50m
      - expr: count by (alertname, model) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="SurefootLabelsMissing", model="default"}', value: 1}

  - name: POST /events rejects everything
    interval: 1m
    input_series:
      - series: surefoot_records_read_total{job="surefoot", instance="a", model="default"}
        values: 0x30
      - series: surefoot_events_rejected_total{job="surefoot", instance="a", model="default"}
        values: 0+10x30
      - series: surefoot_dead_letters_total{job="surefoot", instance="a", model="default"}
        values: 0x30
    promql_expr_test:
      - expr: count by (alertname, model) (ALERTS{alertstate="firing"})
        eval_time: 15m
      - expr: count by (alertname, model) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="SurefootRejectionRateHigh", model="default"}', value: 1}

  - name: a tenth of a topic is broken
    interval: 1m
    input_series:
      - series: surefoot_records_read_total{job="surefoot", instance="a", model="default"}
        values: 0+100x30
      - series: surefoot_events_rejected_total{job="surefoot", instance="a", model="default"}
        values: 0+10x30
      - series: surefoot_dead_letters_total{job="surefoot", instance="a", model="default"}
        values: 0+10x30
    promql_expr_test:
      - expr: count by (alertname, model) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="SurefootRejectionRateHigh", model="default"}', value: 1}

  - name: one bad batch, and then one broken event in a hundred
    interval: 1m
    input_series:
      - series: surefoot_records_read_total{job="surefoot", instance="a", model="default"}
        values: 0+100x60
      - series: surefoot_events_rejected_total{job="surefoot", instance="a", model="default"}
        values: 0x5 900+1x55
      - series: surefoot_dead_letters_total{job="surefoot", instance="a", model="default"}
        values: 0x60
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[60m])
        eval_time: 60m

  - name: checkpoints stop
    interval: 1m
    input_series:
      - series: surefoot_records_read_total{job="surefoot", instance="a", model="default"}
        values: 0+100x30
      - series: surefoot_checkpoint_timestamp_seconds{job="surefoot", instance="a", model="default"}
        values: 0x30
    promql_expr_test:
      - expr: count by (alertname, model) (ALERTS{alertstate="firing"})
        eval_time: 15m
      - expr: count by (alertname, model) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="SurefootCheckpointStale", model="default"}', value: 1}

  - name: events come again after an idle hour
    interval: 1m
    input_series:
      - series: surefoot_records_read_total{job="surefoot", instance="a", model="default"}
        values: 0x60 100+100x30
      - series: surefoot_checkpoint_timestamp_seconds{job="surefoot", instance="a", model="default"}
        values: 0x61 3720+60x29
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[90m])
        eval_time: 90m

  - name: a feature is never sent
    interval: 1m
    input_series:
      - series: surefoot_features_never_sent{job="surefoot", instance="a", model="default"}
        values: 0 1
    promql_expr_test:
      - expr: count by (alertname, model) (ALERTS{alertstate="firing"})
        eval_time: 0m
      - expr: count by (alertname, model) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples:
          - {labels: '{alertname="SurefootFeatureNeverSent", model="default"}', value: 1}

  - name: the broker is gone
    interval: 1m
    input_series:
      - series: surefoot_source_up{job="surefoot", instance="a", model="default"}
        values: 1 0x10
    promql_expr_test:
      - expr: count by (alertname, model) (ALERTS{alertstate="firing"})
        eval_time: 4m
      - expr: count by (alertname, model) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="SurefootSourceDown", model="default"}', value: 1}

  - name: the service is gone
    interval: 1m
    input_series:
      - series: up{job="surefoot", instance="a"}
        values: 1 0x10
    promql_expr_test:
      - expr: count by (alertname, model) (ALERTS{alertstate="firing"})
        eval_time: 4m
      - expr: count by (alertname, model) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="SurefootDown"}', value: 1}

  - name: in a job of many programs, only Surefoot's absence counts
    interval: 1m
    input_series:
      - series: up{job="pods", instance="a"}
        values: 1 0x10
      - series: up{job="pods", instance="b"}
        values: 1 0x10
      - series: surefoot_model_version{job="pods", instance="a", model="default"}
        values: 7 stale
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="SurefootDown", instance="a"}', value: 1}

  - name: one replica falls behind while the learner reports
    interval: 1m
    input_series:
      - series: surefoot_snapshot_age_seconds{job="surefoot", instance="leader", model="default"}
        values: 1x10
      - series: surefoot_snapshot_age_seconds{job="surefoot", instance="replica", model="default"}
        values: 2 2+60x9
      - series: surefoot_snapshot_age_seconds{job="surefoot", instance="leader", model="stalled"}
        values: 2 2+60x9
    promql_expr_test:
      - expr: count by (alertname, model, instance) (ALERTS{alertstate="firing"})
        eval_time: 3m
      - expr: count by (alertname, model, instance) (ALERTS{alertstate="firing"})
        eval_time: 8m
        exp_samples:
          - {labels: '{alertname="SurefootReplicaStale", model="default", instance="replica"}', value: 1}
