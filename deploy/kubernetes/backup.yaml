# A backup every night, kept for KEEP_DAYS. To make one now:
#   kubectl create job --from=cronjob/knnstream-backup "backup-$(date +%s)"
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: knnstream-backups
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 20Gi}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: knnstream-backup
spec:
  schedule: "17 3 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      activeDeadlineSeconds: 3600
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
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: backup
              image: knnstream
              command: [backup.sh, /var/backups/knnstream, --config, /etc/knnstream/config.yaml]
              env:
                - {name: KEEP_DAYS, value: "14"}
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
                - {name: backups, mountPath: /var/backups/knnstream}
          volumes:
            - name: config
              configMap: {name: knnstream}
            - name: secrets
              secret: {secretName: knnstream}
            - name: tmp
              emptyDir: {}
            - name: backups
              persistentVolumeClaim: {claimName: knnstream-backups}
