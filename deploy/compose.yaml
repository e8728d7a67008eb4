# The whole stack on one machine: docker compose -f deploy/compose.yaml up --build
# Only the console has a password, so every port is published on loopback only.
name: knnstream

x-replica: &replica
  image: knnstream:0.3.0
  environment: &addresses
    KNNSTREAM_KAFKA__BOOTSTRAP_SERVERS: kafka:19092
    KNNSTREAM_STATE__URL: redis://redis:6379/0
  volumes: ["../config.yaml:/etc/knnstream/config.yaml:ro", "encoders:/var/cache/knnstream"]
  depends_on:
    kafka: {condition: service_healthy}
    redis: {condition: service_healthy}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 60s
  restart: unless-stopped

services:
  kafka:
    image: apache/kafka:4.1.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,INTERNAL://:19092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,INTERNAL://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 15s
      timeout: 15s
      start_period: 1m
    restart: unless-stopped

  redis:
    image: redis:8.2
    # Redis holds the only copy of curation and bulk imports.
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 5s
      start_period: 1m
    restart: unless-stopped

  knnstream:
    <<: *replica
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: [run, --config, /etc/knnstream/config.yaml]

  serve:
    <<: *replica
    pull_policy: never # The service above builds the image.
    command: [serve, --config, /etc/knnstream/config.yaml]
    environment:
      <<: *addresses
      # Without one from your shell, a token is made: `docker compose logs serve` shows it.
      KNNSTREAM_SERVE__TOKEN: ${KNNSTREAM_SERVE__TOKEN:-}
      KNNSTREAM_SERVE__TAG_TOKEN: ${KNNSTREAM_SERVE__TAG_TOKEN:-}
      KNNSTREAM_SERVE__ALLOWED_HOSTS: "[localhost, serve]"
    ports: ["127.0.0.1:8400:8400"]

  backup:
    <<: *replica
    pull_policy: never
    init: true # A shell would ignore the signal to stop.
    entrypoint: [backup-daily.sh]
    command: [/var/backups/knnstream, --config, /etc/knnstream/config.yaml]
    environment:
      <<: *addresses
      KEEP_DAYS: 14
    volumes: ["../config.yaml:/etc/knnstream/config.yaml:ro", "backups:/var/backups/knnstream"]

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      # Anyone who reaches the port may look, and there is no admin with a default password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/dashboards/knnstream.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/knnstream.yaml:ro
      - ./grafana/provider.yaml:/etc/grafana/provisioning/dashboards/knnstream.yaml:ro
      - ./grafana/dashboard.json:/etc/dashboards/knnstream.json:ro
    restart: unless-stopped

volumes:
  backups:
  encoders:
  kafka:
  redis:
  prometheus:
