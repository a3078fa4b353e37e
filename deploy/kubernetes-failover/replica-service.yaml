apiVersion: v1
kind: Service
metadata:
  name: surefoot-replica
spec:
  selector:
    app.kubernetes.io/name: surefoot-replica
  ports:
    - name: http
      port: 8000
      targetPort: http
