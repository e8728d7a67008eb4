apiVersion: apps/v1
kind: Deployment
metadata:
  name: knnstream
spec:
  # Replicas beyond the input topic's partitions stand by.
  replicas: 3
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: knnstream}
  template:
    metadata:
      labels: {app.kubernetes.io/name: knnstream}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Time to finish the batch, commit it and write a snapshot.
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: knnstream}
      containers:
        - name: knnstream
          image: knnstream
          args: [run, --config, /etc/knnstream/config.yaml]
          ports:
            - {name: metrics, containerPort: 9464}
          # /healthz passes while the model loads, however long that takes.
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 24
          # An outage of Kafka or Redis fails only readiness: a restart would lose the loaded model.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 15
            timeoutSeconds: 5
            failureThreshold: 4
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
          # For about 150,000 short examples, with room for the copies that a rebuild takes.
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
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
        - name: tmp
          emptyDir: {}
        - name: encoders # where a model.encoder is downloaded to
          emptyDir: {}
