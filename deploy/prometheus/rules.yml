groups:
  - name: surefoot
    rules:
      - alert: SurefootDrift
        expr: increase(surefoot_global_alarms_total[15m]) > 0
        labels:
          severity: info
        annotations:
          summary: The model's error has risen, and Surefoot is adapting.
          runbook_url: docs/runbook.md#surefootdrift
      - alert: SurefootFeatureNeverSent
        expr: surefoot_features_never_sent > 0
        labels:
          severity: warning
        annotations:
          summary: Labelled rows have a feature that /predict never gets.
          runbook_url: docs/runbook.md#surefootfeatureneversent
