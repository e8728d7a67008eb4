# The HTTP API and the console, inside the cluster at http://knnstream-serve:8400.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: knnstream-serve
spec:
  # A job, such as an import, is one process's. More replicas suit tagging, teaching and review.
  replicas: 1
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: knnstream-serve}
  template:
    metadata:
      labels: {app.kubernetes.io/name: knnstream-serve}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Time to finish the requests and write a snapshot.
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: serve
          image: knnstream
          args: [serve, --config, /etc/knnstream/config.yaml]
          env:
            # Not optional: a token that the server made would be printed into the pod's log.
            - name: KNNSTREAM_SERVE__TOKEN
              valueFrom:
                secretKeyRef: {name: knnstream-serve, key: token}
            - name: KNNSTREAM_SERVE__TAG_TOKEN
              valueFrom:
                secretKeyRef: {name: knnstream-serve, key: tag-token, optional: true}
          ports:
            - {name: http, containerPort: 8400}
            - {name: metrics, containerPort: 9464}
          # The metrics port answers while the model loads, however long that takes.
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 24
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 15
            timeoutSeconds: 5
            failureThreshold: 4
          # It stays ready while Redis is down, since it goes on tagging.
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
          # A daemon's needs, and room for the rows of an import.
          resources:
            requests: {cpu: "1", memory: 3Gi}
            limits: {memory: 3Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /etc/knnstream, readOnly: true}
            - {name: secrets, mountPath: /run/secrets/knnstream, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            - {name: encoders, mountPath: /var/cache/knnstream}
      volumes:
        - name: config
          configMap: {name: knnstream}
        - name: secrets
          secret: {secretName: knnstream}
        - name: tmp # where uploads and exports wait
          emptyDir: {}
        - name: encoders # where a model.encoder is downloaded to
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: knnstream-serve
  # The daemons' ServiceMonitor finds it by this label, as the job knnstream-serve.
  labels: {app.kubernetes.io/name: knnstream}
spec:
  selector: {app.kubernetes.io/name: knnstream-serve}
  ports:
    - {name: http, port: 8400, targetPort: http}
    - {name: metrics, port: 9464, targetPort: metrics}
