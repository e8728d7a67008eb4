# promtool test rules deploy/prometheus/alerts_test.yml
# In each test the job `knnstream` has the fault, and `knnstream-well` must stay quiet.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a replica is down
    interval: 1m
    input_series:
      - {series: 'up{job="knnstream", instance="a"}', values: 1 0x10}
      - {series: 'up{job="knnstream-well", instance="b"}', values: 1 0 0 1x10}
    alert_rule_test:
      - {alertname: KnnstreamDown, eval_time: 3m}
      - alertname: KnnstreamDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: knnstream, instance: a, severity: critical}
            exp_annotations: {summary: a cannot be scraped}

  - name: no replica is left to scrape
    interval: 1m
    input_series:
      - {series: 'up{job="other"}', values: 1x10}
    alert_rule_test:
      - alertname: KnnstreamDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: knnstream cannot be scraped}

  - name: a replica is stuck
    interval: 1m
    input_series:
      - series: knnstream_loop_last_advance_timestamp_seconds{job="knnstream", instance="a"}
        values: 0 60x10
      - series: knnstream_loop_last_advance_timestamp_seconds{job="knnstream-well"}
        values: 0+60x10
      - {series: 'knnstream_ready{job="knnstream", instance="a"}', values: 0x10}
      - {series: 'knnstream_ready{job="knnstream-well"}', values: 0 0 0 1x10}
      - {series: 'knnstream_can_teach{job="knnstream-serve", instance="a"}', values: 0x10}
      - {series: 'knnstream_can_teach{job="knnstream-well"}', values: 1x4 0 0 1x4}
      - {series: 'knnstream_journal_lag{job="knnstream", instance="a"}', values: 500x10}
      - {series: 'knnstream_journal_lag{job="knnstream-well"}', values: 0 900 3x10}
    alert_rule_test:
      - alertname: KnnstreamStalled
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: knnstream, instance: a, severity: critical}
            exp_annotations: {summary: The loop of a has stood still for 5m 0s}
      - alertname: KnnstreamNotReady
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: knnstream, instance: a, severity: critical}
            exp_annotations: {summary: a is running but not tagging}
      - alertname: KnnstreamCannotTeach
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: knnstream-serve, instance: a, severity: critical}
            exp_annotations: {summary: "a is tagging, but refuses every label and forget"}
      - alertname: KnnstreamJournalLag
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: knnstream, instance: a, severity: warning}
            exp_annotations: {summary: a is 500 journal entries behind the other replicas}

  - name: the group cannot keep up
    interval: 1m
    input_series:
      - {series: 'knnstream_consumer_lag{job="knnstream", partition="0"}', values: 6000x20}
      - {series: 'knnstream_consumer_lag{job="knnstream", partition="1"}', values: 6000x20}
      - {series: 'knnstream_consumer_lag{job="knnstream-well", partition="0"}', values: 6000x20}
      - {series: 'knnstream_latency_seconds_bucket{job="knnstream", le="1"}', values: 0+98x20}
      - {series: 'knnstream_latency_seconds_bucket{job="knnstream", le="5"}', values: 0+100x20}
      - {series: 'knnstream_latency_seconds_bucket{job="knnstream", le="+Inf"}', values: 0+100x20}
      - {series: 'knnstream_latency_seconds_bucket{job="knnstream-well", le="1"}', values: 0+99x20}
      - {series: 'knnstream_latency_seconds_bucket{job="knnstream-well", le="+Inf"}', values: 0+99x20}
    alert_rule_test:
      - alertname: KnnstreamConsumerLag
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: knnstream, severity: warning}
            exp_annotations: {summary: 12k messages are waiting}
      - alertname: KnnstreamLatency
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: knnstream, severity: warning}
            exp_annotations: {summary: The slowest 1% of results take over 3s}

  - name: a partition stays without a leader
    interval: 1m
    input_series:
      - {series: 'knnstream_offline_partitions{job="knnstream", instance="a"}', values: 0 2x10}
      - {series: 'knnstream_offline_partitions{job="knnstream-well", instance="b"}', values: 0 2 0x10}
    alert_rule_test:
      - alertname: KnnstreamPartitionOffline
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: knnstream, severity: critical}
            exp_annotations: {summary: "Input partitions without a leader: 2"}

  - name: a producer renames the text field
    interval: 1m
    input_series:
      - {series: 'knnstream_dead_letters_total{job="knnstream"}', values: 0+50x20}
      - {series: 'knnstream_dead_letter_run{job="knnstream"}', values: 0+50x20}
      - {series: 'knnstream_messages_total{job="knnstream"}', values: 0x20}
      - {series: 'knnstream_dead_letters_total{job="knnstream-well"}', values: 0+1x20}
      - {series: 'knnstream_dead_letter_run{job="knnstream-well"}', values: 1x20}
      - {series: 'knnstream_messages_total{job="knnstream-well"}', values: 0+500x20}
    alert_rule_test:
      - alertname: KnnstreamDeadLetters
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: knnstream, severity: warning}
            exp_annotations: {summary: 100% of messages are dead letters}
      - alertname: KnnstreamOnlyDeadLetters
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: knnstream, severity: critical}
            exp_annotations: {summary: The last 500 messages of a replica were all dead letters}

  - name: snapshots fail while the model learns
    interval: 1m
    input_series:
      - {series: 'knnstream_snapshot_age_seconds{job="knnstream"}', values: 0+60x90}
      - {series: 'knnstream_model_version{job="knnstream"}', values: 0+1x90}
      - {series: 'knnstream_snapshot_age_seconds{job="knnstream-well"}', values: 0+60x90}
      - {series: 'knnstream_model_version{job="knnstream-well"}', values: 7x90}
    alert_rule_test:
      - alertname: KnnstreamSnapshotOld
        eval_time: 80m
        exp_alerts:
          - exp_labels: {job: knnstream, severity: warning}
            exp_annotations: {summary: The model is learning but its snapshot is 1h 20m 0s old}

  # Three steady hours, then one in which the stream has changed. The third job has changed as
  # much, but has too few messages to tell.
  - name: the stream drifts
    interval: 1m
    input_series:
      - {series: 'knnstream_messages_total{job="knnstream", status="unknown"}', values: 0+10x179 1800+50x60}
      - {series: 'knnstream_messages_total{job="knnstream", status="known"}', values: 0+90x179 16200+50x60}
      - {series: 'knnstream_scored_total{job="knnstream"}', values: 0+10x240}
      - {series: 'knnstream_scored_correct_total{job="knnstream"}', values: 0+9x179 1620+5x60}
      - {series: 'knnstream_messages_total{job="knnstream-well", status="unknown"}', values: 0+50x240}
      - {series: 'knnstream_messages_total{job="knnstream-well", status="known"}', values: 0+50x240}
      - {series: 'knnstream_scored_total{job="knnstream-well"}', values: 0+10x240}
      - {series: 'knnstream_scored_correct_total{job="knnstream-well"}', values: 0+5x240}
      - {series: 'knnstream_messages_total{job="knnstream-few", status="unknown"}', values: 0x179 0+1x60}
      - {series: 'knnstream_messages_total{job="knnstream-few", status="known"}', values: 0+1x179 180x60}
      - {series: 'knnstream_scored_total{job="knnstream-few"}', values: 0+1x240}
      - {series: 'knnstream_scored_correct_total{job="knnstream-few"}', values: 0+1x179 180x60}
    alert_rule_test:
      - {alertname: KnnstreamUnknownRising, eval_time: 3h}
      - {alertname: KnnstreamAccuracyFalling, eval_time: 3h}
      - alertname: KnnstreamUnknownRising
        eval_time: 4h
        exp_alerts:
          - exp_labels: {job: knnstream, severity: warning}
            exp_annotations: {summary: The share of unknown is 30% above the last day's}
      - alertname: KnnstreamAccuracyFalling
        eval_time: 4h
        exp_alerts:
          - exp_labels: {job: knnstream, severity: warning}
            exp_annotations: {summary: Accuracy is 30% below the last day's}

  # No label is fairly drawn, so nothing is scored. The well job's people work eight hours a day.
  - name: people send only corrections
    interval: 1m
    input_series:
      - {series: 'knnstream_messages_total{job="knnstream"}', values: 0+100x1560}
      - {series: 'knnstream_corrections_total{job="knnstream"}', values: 0+1x1499 1500+3x60}
      - {series: 'knnstream_scored_total{job="knnstream"}', values: 0x1560}
      - {series: 'knnstream_scored_correct_total{job="knnstream"}', values: 0x1560}
      - {series: 'knnstream_messages_total{job="knnstream-well"}', values: 0+100x1560}
      - {series: 'knnstream_corrections_total{job="knnstream-well"}', values: 0+3x479 1440x959 1440+3x120}
    alert_rule_test:
      - {alertname: KnnstreamCorrectionsRising, eval_time: 25h}
      - {alertname: KnnstreamAccuracyFalling, eval_time: 26h}
      - alertname: KnnstreamCorrectionsRising
        eval_time: 26h
        exp_alerts:
          - exp_labels: {job: knnstream, severity: warning}
            exp_annotations: {summary: Results are corrected 3 times as often as in a busy hour}

  - name: a config is not in force, and a rebuild does not end
    interval: 1m
    input_series:
      - {series: 'knnstream_config_differs{job="knnstream", instance="a", key="model.separator"}', values: 1x70}
      - {series: 'knnstream_config_differs{job="knnstream-well", key="model.separator"}', values: 1x20 0x50}
      - {series: 'knnstream_rebuilding{job="knnstream", instance="a"}', values: 1x70}
      - {series: 'knnstream_rebuilding{job="knnstream-well"}', values: 1x20 0x50}
    alert_rule_test:
      - alertname: KnnstreamConfigDiffers
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: knnstream, instance: a, key: model.separator, severity: warning}
            exp_annotations: {summary: a has a model.separator in its config that is not in force}
      - alertname: KnnstreamRebuildSlow
        eval_time: 65m
        exp_alerts:
          - exp_labels: {job: knnstream, instance: a, severity: warning}
            exp_annotations: {summary: a has been waiting for a new index for an hour}

  - name: the teacher stops answering, and its backlog fills
    interval: 1m
    input_series:
      - {series: 'knnstream_teacher_calls_total{job="knnstream", outcome="answered"}', values: 0+9x10 90x50}
      - {series: 'knnstream_teacher_calls_total{job="knnstream", outcome="failed"}', values: 0x10 1+1x50}
      - {series: 'knnstream_teacher_skipped_total{job="knnstream"}', values: 0x30 9+9x30}
      - {series: 'knnstream_teacher_calls_total{job="knnstream-well", outcome="answered"}', values: 0+9x60}
      - {series: 'knnstream_teacher_calls_total{job="knnstream-well", outcome="failed"}', values: 0+1x60}
      - {series: 'knnstream_teacher_skipped_total{job="knnstream-well"}', values: 0x40 500x20}
    alert_rule_test:
      - {alertname: KnnstreamTeacherFailing, eval_time: 20m}
      - alertname: KnnstreamTeacherFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: knnstream, severity: warning}
            exp_annotations: {summary: The teacher has given no usable answer for 15 minutes}
      - alertname: KnnstreamTeacherSkipping
        eval_time: 58m
        exp_alerts:
          - exp_labels: {job: knnstream, severity: warning}
            exp_annotations: {summary: "Doubtful messages go unasked, as the teacher's budget is spent or its backlog full"}

  - name: backups stop, or never begin
    interval: 5m
    input_series:
      - {series: 'knnstream_backup_timestamp_seconds{job="backup"}', values: 0x12}
      - {series: 'knnstream_backup_timestamp_seconds{namespace="well"}', values: 0x287 86400x72}
      - {series: 'kube_cronjob_created{namespace="never", cronjob="knnstream-backup"}', values: 0x360}
      - {series: 'kube_cronjob_created{namespace="once", cronjob="knnstream-backup"}', values: 0x360}
      - {series: 'kube_cronjob_status_last_successful_time{namespace="once", cronjob="knnstream-backup"}', values: 7200x360}
      - {series: 'kube_cronjob_created{namespace="other", cronjob="knnstream-configure"}', values: 0x360}
    alert_rule_test:
      - {alertname: KnnstreamBackupOld, eval_time: 26h30m}
      - alertname: KnnstreamBackupOld
        eval_time: 28h
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: &no_backup {summary: No backup has been written for more than a day}
          - {exp_labels: {namespace: never, severity: warning}, exp_annotations: *no_backup}
      - alertname: KnnstreamBackupOld
        eval_time: 30h
        exp_alerts:
          - {exp_labels: {severity: warning}, exp_annotations: *no_backup}
          - {exp_labels: {namespace: never, severity: warning}, exp_annotations: *no_backup}
          - {exp_labels: {namespace: once, severity: warning}, exp_annotations: *no_backup}

  - name: a category forms
    interval: 1m
    input_series:
      - {series: 'knnstream_births_total{job="knnstream"}', values: 0x4 1x60}
      - {series: 'knnstream_births_total{job="knnstream-well"}', values: 3x4 0x60}
    alert_rule_test:
      - alertname: KnnstreamNewCategory
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: knnstream, severity: info}
            exp_annotations: {summary: A new category has formed and is waiting for a name}
      - {alertname: KnnstreamNewCategory, eval_time: 40m}

  - name: a topic rises, and ends
    interval: 1m
    input_series:
      - {series: 'knnstream_rising_topics{job="knnstream", instance="a", repeats="false"}', values: 0x4 1x10 0x20}
      - {series: 'knnstream_rising_topics{job="knnstream", instance="b", repeats="false"}', values: 0x4 1x10 0x20}
      - {series: 'knnstream_rising_topics{job="knnstream-well", repeats="false"}', values: 0x40}
    alert_rule_test:
      - alertname: KnnstreamRisingTopic
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: knnstream, repeats: "false", severity: info}
            exp_annotations: {summary: "Topics that are rising: 1. `knnstream categories list` names them"}
      - {alertname: KnnstreamRisingTopic, eval_time: 25m}
