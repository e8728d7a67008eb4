apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: knnstream
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: knnstream}
  endpoints:
    - {port: metrics, interval: 15s}
