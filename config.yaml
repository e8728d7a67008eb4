# Every setting, at its default. Use it with `knnstream run -c config.yaml`, and delete what you
# do not change. The environment wins over this file: KNNSTREAM_KAFKA__TOPICS__INPUT=tickets.
# docs/configuration.md describes each key.

kafka:
  bootstrap_servers: localhost:9092   # several: separated by commas, or a list
  group_id: knnstream                 # replicas share it, and the state
  timeout_seconds: 30                 # how long Kafka may be silent before that is an outage
  topics:
    input: knnstream.input
    output: knnstream.output
    feedback: null                    # when set, only this topic teaches
    dead_letter: knnstream.dead-letter
    events: knnstream.events          # announces discovered categories
    revisions: null                   # gets a new result when a message's answer changes
    routes: []                        # such as [{label: 投诉, topic: complaints}]
    routed_to_output: true            # false: the output gets only what no route takes
  new_topics:                         # for topics that are missing at start
    create: true
    partitions: 6                     # at most this many replicas can share the input
    replication_factor: null          # null: the broker's default
  security:
    protocol: PLAINTEXT               # or SSL, SASL_PLAINTEXT, SASL_SSL
    sasl_mechanism: PLAIN             # or SCRAM-SHA-256, SCRAM-SHA-512, OAUTHBEARER,
                                      # AWS_MSK_IAM, GSSAPI
    username: null
    password: null                    # better: KNNSTREAM_KAFKA__SECURITY__PASSWORD, or a file
    password_file: null
    ca_file: null                     # null: the system's authorities
    cert_file: null                   # a client certificate and its key
    key_file: null
    oauth:                            # for OAUTHBEARER
      token_url: null                 # an endpoint that grants tokens for client credentials
      client_id: null
      client_secret: null             # better: in the environment, or a file
      client_secret_file: null
      scope: null
      audience: null
      ca_file: null                   # the endpoint's authority
      token_file: null                # in place of an endpoint: a token that something else renews
      extensions: {}                  # sent to the broker with the token
    aws_region: null                  # for AWS_MSK_IAM
    kerberos:                         # for GSSAPI
      service_name: kafka
      keytab: null                    # null: the tickets that kinit got
  client_options: {}                  # passed to kafka-python: to every client,
  consumer_options: {}                # to the consumer, such as session_timeout_ms: 30000,
  producer_options: {}                # and to the producer, such as compression_type: zstd

state:
  url: redis://localhost:6379/0       # rediss:// for TLS, or the path of a file, or
                                      # redis+sentinel://host1:26379,host2:26379/mymaster/0
  prefix: knnstream                   # one prefix is one model
  timeout_seconds: 5
  username: null
  password: null                      # better: KNNSTREAM_STATE__PASSWORD, or a file
  password_file: null
  ca_file: null
  cert_file: null
  key_file: null
  sentinel:                           # the sentinels' own user, if they ask for one
    username: null
    password: null
    password_file: null
  client_options: {}                  # passed to redis-py
  snapshot_seconds: 600               # a changed model is snapshotted this often,
  snapshot_events: 100000             # or after this many events,
  snapshot_after_forget_seconds: 60   # or this soon after a forget, to erase its text
  purge_seconds: 600                  # Redis rewrites its files for that at most this often
  accept_loss: false                  # true allows a Redis with `appendonly no`
  recent_ids: 1000000                 # a label by id finds this many of Kafka's last messages,
  recent_texts: 100000                # and this many of `tag --learn`, whose texts are kept

messages:
  format: json                        # of the input topic; or text, avro, protobuf
  registry:                           # a schema registry, for avro and protobuf
    url: null
    username: null
    password: null                    # better: KNNSTREAM_MESSAGES__REGISTRY__PASSWORD, or a file
    password_file: null
    token: null                       # a bearer token, in place of a username
    token_file: null
    ca_file: null
    cert_file: null
    key_file: null
    headers: {}                       # sent with every request
    timeout_seconds: 10
  schema_file: null                   # an .avsc or .proto file, in place of a registry
  message_type: null                  # which message of a .proto file; null: the first
  envelope: null                      # debezium, flattened or canal: a database's changes
  table: null                         # the one table to read of a change stream
  id_from_key: false                  # true: the record's key is the id, and a tombstone forgets
  key_format: auto                    # or integer, for keys that are binary numbers
  fields:                             # your messages' names for these; posts[0].body is a path
    id: id
    title: title
    text: text                        # or a list, such as [subject, body]
    label: label
    labels: labels
    forget: forget
    labelled_by: labelled_by
    label_source: label_source
  copy: []                            # input fields to repeat in each result
  result_field: null                  # a name: write the whole message, with the result there
  teach: true                         # false: labels on the input are ignored
  explain: false                      # true: add neighbours and shared words to each result

daemon:
  batch_size: 1000                    # at most; a batch never waits to fill
  stall_seconds: 120                  # /healthz fails when the loop stands still this long
  dead_letter_alarm: 100              # /readyz fails after this many dead letters in a row

rising:
  enabled: true                       # announce what many more messages are about than usual
  min_messages: 6                     # of the latest 500; raise it to hear only of larger topics

teacher:                              # a language model that labels what the model is unsure of
  url: null                           # an OpenAI-compatible endpoint. Texts are sent to it
  model: null
  api_key: null                       # better: KNNSTREAM_TEACHER__API_KEY, or a file
  api_key_file: null
  instructions: ""                    # what the messages are, and how to decide hard cases
  below: 0.75                         # it is asked below this confidence
  random_share: 0.01                  # and about this share of all messages
  calls_per_day: 10000                # for all processes together
  concurrency: 8                      # calls under way in one process
  timeout_seconds: 30
  temperature: 0
  json_schema: true                   # false for an endpoint that refuses one

serve:                                # `knnstream serve`: the HTTP API and the console
  host: 127.0.0.1                     # 0.0.0.0 in a container
  port: 8400
  token: null                         # unless set, one is made and printed at each start
  tag_token: null                     # a second token, which can only tag
  allowed_hosts: []                   # the names under which a proxy offers it
  metrics_port: null                  # also serve metrics there, on metrics.host, with no token

metrics:
  host: 127.0.0.1                     # 0.0.0.0 in a container
  port: 9464
  max_labels: 200                     # further labels share the series "(other)"

log:
  level: info                         # debug, info, warning or error
  format: json                        # or text

# These seed a new state and are stored with it. Later, `knnstream state configure -c FILE`
# changes them for all replicas. Only the first four can differ from one process to the next.
model:
#  min_confidence: 0.3                # below it an answer is `partial` or `unknown`
#  margin: 0.06                       # categories this close to the best survive a level
#  multi_label: false
#  closed: false                      # true: every text belongs to a category, so none is novel
#  questions: {}                      # further ones, such as {sentiment: {closed: true}}
#  fields: []                         # beside the text, such as [channel]: evidence, and for rules
#  rules: []                          # such as [{words: [12315, 消协], label: 投诉}]
#  vector_weight: 1.0                 # 0: neighbour votes alone
#  separator: /                       # between the levels of a label
#  categories: []                     # when listed, any other label is a dead letter
#  descriptions: {}                   # such as {refund: getting money back}; needs no examples
#  encoder: null                      # a sentence encoder on the hub or in a folder: docs/few-labels.md
#  encoder_prompt: null               # goes before each text, such as "query: " for the E5 models
#  max_examples: null                 # when set, the largest categories lose their oldest
#  segmenter: rjieba                  # or jieba
#  user_dictionary: null              # a file of words, in jieba's format
#  user_words: []
#  title_weight: 3
#  index:
#    engine: cluster                  # or exact
#    neighbors: 30
#    centre_threshold: 0.3
#    member_threshold: 0.1
#    max_cluster_size: 8
#    clusters_opened: 24
#    postings_budget: 1000
#  discovery:
#    mode: auto                       # suggest: categories form but are not given; or off
#    threshold: 0.15
#    min_size: 8
#    min_cohesion: 0.18
#    max_clusters: 2000
#    max_categories: 300
#    expire_after: 10000              # ages are counted in novel texts
#    retire_after: 100000
