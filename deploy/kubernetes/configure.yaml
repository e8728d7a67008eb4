# Makes the model section of config.yaml the state's. It never runs by itself:
#   kubectl create job --from=cronjob/knnstream-configure "configure-$(date +%s)"
apiVersion: batch/v1
kind: CronJob
metadata:
  name: knnstream-configure
spec:
  suspend: true
  schedule: "0 0 1 1 *"
  jobTemplate:
    spec:
      backoffLimit: 0
      ttlSecondsAfterFinished: 86400
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            fsGroup: 10001
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: configure
              image: knnstream
              args: [state, configure, --config, /etc/knnstream/config.yaml]
              # It loads the whole model, as a replica does.
              resources:
                requests: {cpu: 500m, memory: 2Gi}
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
