# docs/operating.md says what to do about each alert.
groups:
  - name: knnstream-service
    rules:
      - alert: KnnstreamDown
        expr: up{job=~"knnstream.*"} == 0 or absent(up{job=~"knnstream.*"})
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: '{{ or $labels.instance "knnstream" }} cannot be scraped'

      - alert: KnnstreamStalled
        expr: time() - knnstream_loop_last_advance_timestamp_seconds > 120
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The loop of {{ $labels.instance }} has stood still for {{ $value | humanizeDuration }}

      - alert: KnnstreamNotReady
        expr: knnstream_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is running but not tagging"

      # The server stays ready meanwhile, since it goes on tagging.
      - alert: KnnstreamCannotTeach
        expr: knnstream_can_teach == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is tagging, but refuses every label and forget"

      - alert: KnnstreamConsumerLag
        expr: sum by (namespace, job) (knnstream_consumer_lag) > 10000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanize }} messages are waiting"

      - alert: KnnstreamPartitionOffline
        expr: sum by (namespace, job) (knnstream_offline_partitions) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "Input partitions without a leader: {{ $value }}"

      - alert: KnnstreamLatency
        expr: |
          histogram_quantile(
            0.99, sum by (namespace, job, le) (rate(knnstream_latency_seconds_bucket[5m]))
          ) > 2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The slowest 1% of results take over {{ $value | humanizeDuration }}

      - alert: KnnstreamDeadLetters
        expr: |
          sum by (namespace, job) (rate(knnstream_dead_letters_total[10m]))
          / (
            sum by (namespace, job) (rate(knnstream_dead_letters_total[10m]))
            + sum by (namespace, job) (rate(knnstream_messages_total[10m]))
          ) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of messages are dead letters"

      - alert: KnnstreamOnlyDeadLetters
        expr: max by (namespace, job) (knnstream_dead_letter_run) >= 100
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The last {{ $value }} messages of a replica were all dead letters

      - alert: KnnstreamJournalLag
        expr: knnstream_journal_lag > 100
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is {{ $value }} journal entries behind the other replicas"

      # A model that learns nothing needs no new snapshot.
      - alert: KnnstreamSnapshotOld
        expr: knnstream_snapshot_age_seconds > 3600 and changes(knnstream_model_version[1h]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The model is learning but its snapshot is {{ $value | humanizeDuration }} old

      # Under Compose, backup-daily.sh gives the time, and the range outlasts its container.
      # Under Kubernetes, kube-state-metrics does: of the job's last success, or else its creation.
      - alert: KnnstreamBackupOld
        expr: |
          time() - max by (namespace) (
            last_over_time(knnstream_backup_timestamp_seconds[7d])
            or kube_cronjob_status_last_successful_time{cronjob="knnstream-backup"}
            or kube_cronjob_created{cronjob="knnstream-backup"}
          ) > 26 * 3600
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: No backup has been written for more than a day

      # Long enough for a rollout and the `state configure` that goes with it.
      - alert: KnnstreamConfigDiffers
        expr: knnstream_config_differs == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has a {{ $labels.key }} in its config that is not in force"

      - alert: KnnstreamRebuildSlow
        expr: knnstream_rebuilding == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has been waiting for a new index for an hour"

  # Streams differ too much for a fixed level, so these compare the present with the last day.
  # The counts after `and` keep a handful of messages from raising an alert.
  - name: knnstream-model
    rules:
      - alert: KnnstreamUnknownRising
        expr: |
          sum by (namespace, job) (rate(knnstream_messages_total{status="unknown"}[30m]))
          / sum by (namespace, job) (rate(knnstream_messages_total[30m]))
          - sum by (namespace, job) (rate(knnstream_messages_total{status="unknown"}[1d]))
          / sum by (namespace, job) (rate(knnstream_messages_total[1d])) > 0.1
          and sum by (namespace, job) (increase(knnstream_messages_total[30m])) >= 200
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The share of unknown is {{ $value | humanizePercentage }} above the last day's

      # Only fairly drawn labels are scored, so a burst of corrections does not raise this.
      - alert: KnnstreamAccuracyFalling
        expr: |
          sum by (namespace, job) (rate(knnstream_scored_correct_total[1d]))
          / sum by (namespace, job) (rate(knnstream_scored_total[1d]))
          - sum by (namespace, job) (rate(knnstream_scored_correct_total[1h]))
          / sum by (namespace, job) (rate(knnstream_scored_total[1h])) > 0.07
          and sum by (namespace, job) (increase(knnstream_scored_total[1h])) >= 200
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Accuracy is {{ $value | humanizePercentage }} below the last day's

      - record: job:knnstream_corrections_per_result:rate1h
        expr: |
          sum by (namespace, job) (rate(knnstream_corrections_total[1h]))
          / (sum by (namespace, job) (rate(knnstream_messages_total[1h])) > 0)

      # Where people send only corrections, this is the sign that the model has got worse.
      # They do so in working hours, so it compares with the busy hours of a week.
      - alert: KnnstreamCorrectionsRising
        expr: |
          job:knnstream_corrections_per_result:rate1h
          / quantile_over_time(0.9, job:knnstream_corrections_per_result:rate1h[7d]) > 2
          and sum by (namespace, job) (increase(knnstream_corrections_total[1h])) >= 50
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Results are corrected {{ $value | humanize }} times as often as in a busy hour

      - alert: KnnstreamTeacherFailing
        expr: |
          sum by (namespace, job) (increase(knnstream_teacher_calls_total{outcome!="answered"}[15m])) >= 5
          and sum by (namespace, job) (increase(knnstream_teacher_calls_total{outcome="answered"}[15m])) == 0
        labels: {severity: warning}
        annotations:
          summary: The teacher has given no usable answer for 15 minutes

      - alert: KnnstreamTeacherSkipping
        expr: sum by (namespace, job) (increase(knnstream_teacher_skipped_total[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Doubtful messages go unasked, as the teacher's budget is spent or its backlog full

      - alert: KnnstreamNewCategory
        expr: sum by (namespace, job) (increase(knnstream_births_total[30m])) > 0
        labels: {severity: info}
        annotations:
          summary: A new category has formed and is waiting for a name

      # Every replica shows the topics of the whole group. The range bridges a restart.
      - alert: KnnstreamRisingTopic
        expr: max by (namespace, job, repeats) (max_over_time(knnstream_rising_topics[5m])) > 0
        labels: {severity: info}
        annotations:
          summary: "Topics that are rising: {{ $value }}. `knnstream categories list` names them"
