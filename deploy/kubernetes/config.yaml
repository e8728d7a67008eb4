# The config.yaml at the root of the repository explains every key.
# The files under /run/secrets/knnstream are the keys of the Secret named knnstream.
kafka:
  bootstrap_servers: kafka.example.com:9093
  security:
    protocol: SASL_SSL
    sasl_mechanism: SCRAM-SHA-512
    username: knnstream
    password_file: /run/secrets/knnstream/kafka-password
state:
  url: rediss://redis.example.com:6379/0
  username: knnstream
  password_file: /run/secrets/knnstream/redis-password
