apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: knnstream
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: knnstream}
