apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: surefoot
spec:
  # One learner owns a model. A second pod needs ../kubernetes-failover.
  replicas: 1
  serviceName: surefoot
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8000"
    spec:
      # Or Kubernetes sets SUREFOOT_PORT=tcp://..., after the Service's name.
      enableServiceLinks: false
      automountServiceAccountToken: false
      # The service exits within 27 seconds of SIGTERM.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: surefoot
          image: surefoot
          envFrom:
            - configMapRef: {name: surefoot}
          env:
            - name: SUREFOOT_TOKEN
              valueFrom:
                secretKeyRef: {name: surefoot-token, key: token}
          ports:
            - {name: http, containerPort: 8000}
          # On another kind of processor than built the image, a start compiles the kernels.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          # Not /readyz: it fails until there is a model, and the events that make one could not come in.
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {cpu: "2", memory: 3Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {sizeLimit: 1Gi}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
