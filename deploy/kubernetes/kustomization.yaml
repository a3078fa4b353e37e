# See docs/deploy.md: the Secret surefoot-token must exist, and the image be pushed.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - statefulset.yaml
  - service.yaml
labels:
  - pairs:
      app.kubernetes.io/name: surefoot
    includeSelectors: true
images:
  - name: surefoot
    newTag: 0.1.0
configMapGenerator:
  - name: surefoot
    literals:
      - SUREFOOT_TASK=regression
