global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # The alerts expect a job name that starts with knnstream, one job a consumer group.
  - job_name: knnstream
    # Under compose this name has an address for each replica. Elsewhere, list them:
    #   static_configs: [{targets: ["host-1:9464", "host-2:9464"]}]
    dns_sd_configs:
      - {names: [knnstream], type: A, port: 9464}
  # The HTTP API and the console, on serve.metrics_port.
  - job_name: knnstream-serve
    dns_sd_configs:
      - {names: [serve], type: A, port: 9464}
  # The time of the newest backup, from backup-daily.sh.
  - job_name: backup
    metrics_path: /metrics.txt
    dns_sd_configs:
      - {names: [backup], type: A, port: 9464}
