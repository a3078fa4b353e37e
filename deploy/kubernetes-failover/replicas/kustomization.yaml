# The learners' pod, with nothing to keep and so no volume claim.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../kubernetes
nameSuffix: -replica
labels:
  - pairs:
      app.kubernetes.io/name: surefoot-replica
    includeSelectors: true
patches:
  # Kustomize would give a renamed Service to the learners too.
  - patch: |
      $patch: delete
      apiVersion: v1
      kind: Service
      metadata: {name: surefoot}
  - target: {kind: StatefulSet}
    patch: |
      - {op: replace, path: /spec/replicas, value: 2}
      - {op: replace, path: /spec/serviceName, value: surefoot-replica}
      - {op: add, path: /spec/podManagementPolicy, value: Parallel}
      - {op: remove, path: /spec/volumeClaimTemplates}
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: data, emptyDir: {sizeLimit: 2Gi}}
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: SUREFOOT_REPLICA, value: "true"}
