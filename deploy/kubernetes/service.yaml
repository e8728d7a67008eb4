# Only for finding the replicas' metrics. Its name becomes Prometheus's `job`.
apiVersion: v1
kind: Service
metadata:
  name: knnstream
  labels: {app.kubernetes.io/name: knnstream}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: knnstream}
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
