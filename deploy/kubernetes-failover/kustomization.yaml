# Two learners and two replicas on Kafka. See docs/failover.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../kubernetes
  - replicas
  - replica-service.yaml
replicas:
  - {name: surefoot, count: 2}
configMapGenerator:
  - name: surefoot-kafka
    literals:
      - SUREFOOT_KAFKA=kafka:9092
      - SUREFOOT_TOPIC=events
patches:
  - target: {kind: StatefulSet}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/envFrom/-
        value: {configMapRef: {name: surefoot-kafka}}
  - target: {kind: StatefulSet, labelSelector: app.kubernetes.io/name=surefoot}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: SUREFOOT_STANDBY, value: "true"}
      - op: add
        path: /spec/template/spec/topologySpreadConstraints
        value:
          - maxSkew: 1
            topologyKey: kubernetes.io/hostname
            whenUnsatisfiable: ScheduleAnyway
            labelSelector: {matchLabels: {app.kubernetes.io/name: surefoot}}
