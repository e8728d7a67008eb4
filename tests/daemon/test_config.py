"""Reading the config, and refusing a wrong one by name."""

import subprocess
import sys

import pytest

from knnstream.errors import SettingsError
from knnstream.settings import ModelSettings
from knnstream_daemon.config.loader import load_config
from knnstream_daemon.config.schema import Config
from knnstream_daemon.kafka.clients import admin_options, consumer_options, producer_options


@pytest.fixture
def load(tmp_path):
    def load(text="", state=None, **environment):
        path = tmp_path / "config.yaml"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return load_config(path, state, environment)

    return load


def test_empty_files_sections_and_keys_keep_their_defaults(load):
    assert load() == load("kafka:\nstate:\n  url:\nmodel:\n") == Config()


def test_the_option_wins_over_the_environment_and_that_over_the_file(load):
    text = "state: {url: file.db, prefix: file}\nkafka: {topics: {input: a, output: b}}"
    config = load(
        text,
        state="option.db",
        KNNSTREAM_STATE__URL="environment.db",
        KNNSTREAM_KAFKA__TOPICS__INPUT="c",
        KNNSTREAM_KAFKA__BOOTSTRAP_SERVERS="one:1, two:2",
        KNNSTREAM_METRICS__PORT="8000",
        KNNSTREAM_MESSAGES__COPY="[user.tier, shop]",
        KNNSTREAM_PORT="tcp://set-by-kubernetes:9464",
    )
    assert (config.state.url, config.state.prefix) == ("option.db", "file")
    assert (config.kafka.topics.input, config.kafka.topics.output) == ("c", "b")
    assert config.kafka.servers == ["one:1", "two:2"]
    assert (config.metrics.port, config.messages.copy) == (8000, ("user.tier", "shop"))


def test_the_model_section_holds_only_what_was_set(load):
    text = "model:\n  discovery: {mode: off}\n  categories: [no, 10, 1.10]"
    config = load(text, KNNSTREAM_MODEL__MULTI_LABEL="true")
    assert set(config.model) == {"discovery", "categories", "multi_label"}
    settings = ModelSettings(title_weight=9).updated(config.model)
    assert (settings.discovery.mode, settings.multi_label) == ("off", True)
    assert (settings.categories, settings.title_weight) == (("no", "10", "1.10"), 9)


def test_a_file_saved_on_windows_reads_the_same(load):
    text = "kafka:\n  group_id: 客服\n"
    assert load("\ufeff" + text.replace("\n", "\r\n")) == load(text) != Config()
    assert load(text.encode("utf-16")) == load(text)


def test_a_model_key_that_is_left_empty_is_not_set(load):
    assert load("model:\n  margin:\n  index:\n    neighbors:\n").model == {"index": {}}


def test_a_quoted_value_is_never_second_guessed(load):
    config = load("state: {password: '${x}'}\nmodel: {categories: ['甲，乙', '“丙”']}")
    assert (config.state.password, config.model) == ("${x}", {"categories": ["甲，乙", "“丙”"]})


@pytest.mark.parametrize("password", ["0123", "1e3", "true", "[a]", "null"])
def test_a_password_is_taken_as_written(load, tmp_path, password):
    (tmp_path / "secret").write_text(password + "\r\n")
    configs = [
        load(KNNSTREAM_STATE__PASSWORD=password),
        load(f"state: {{password: '{password}'}}"),
        load(f"state: {{password_file: {tmp_path / 'secret'}}}"),
    ]
    assert [config.state.read("password") for config in configs] == [password] * 3
    assert load("state: {password: 0123}").state.password == "0123"


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("kafak: {group_id: a}", "kafak: unknown key"),
        ("kafak:", "kafak: unknown key"),
        ("kafka: {topics: {inptu: a}}", "kafka.topics.inptu: unknown key"),
        ("metrics: {port: many}", "metrics.port: Expected `int`"),
        ("metrics: {port: 70000}", "metrics.port: Expected `int` <= 65535"),
        ("kafka: {topics: {input: 'a b'}}", "kafka.topics.input"),
        ("kafka: {topics: {input: a, output: a}}", "kafka.topics: each topic needs a name"),
        ("kafka: {security: {username: a}}", "kafka.security: username needs protocol"),
        ("state: {password: s3cret, password_file: b}", "state: set password or password_file"),
        ("model: {min_confidence: 2}", "model.min_confidence"),
        ("model: {treshold: 2}", "treshold"),
        ("model: high", "model: Expected `object`"),
        ("log: {level: a}\nlog: {level: b}", "line 2: log is set twice"),
        ("state:\n  password: s3cret: x", "line 2, column 19: not valid YAML"),
        ("state:\n  password: *s3cret", "found undefined alias"),
        ("state:\n  password: !s3cret x", "line 2"),
        ("log: {level: info}\n---\nlog: {level: debug}", "expected a single document"),
        ("kafka:\n\tgroup_id: a", "line 2, column 1: not valid YAML"),
        ("kafka:\n  group_id:\xa0a\n  timeout_seconds: 3", "not valid YAML"),
        ("model:\n\u3000\u3000margin: 0.1", "line 2: a key or value begins or ends with an"),
        ("kafka:\n  group_id: a\xa0", "line 2: a key or value begins or ends with an unusual"),
        ("model:\n  margin：0.1", "model: Expected `object`, got `str`; write each"),
        ("state:\n  password:s3cret", "as `key: value`"),
        ("[state]\npassword = s3cret", "line 2, column 1: not valid YAML"),
        ("```yaml\nlog: {level: info}\n```", "found character '`'"),
        ("model:\n  separator: “-”", "line 2: a key or value has curly quotes"),
        ("model:\n  categories: [售后，物流]", "line 2: a list has a full-width comma"),
        ("kafka:\n  group_id: ${GROUP}", "none is expanded"),
        ("kafka: {topics: {feedback: None}}", "leave feedback empty"),
        ("kafka.group_id: a", "each part of a dotted key"),
        ("model:\nmin_confidence: 0.5", "did you mean model.min_confidence?"),
        ("model: {min-confidence: 0.5}", "did you mean model.min_confidence?"),
        ("log: {level: INFO}", "the choices are debug, error, info, warning"),
        ("messages: {teach: no}", "write true or false"),
        ("model: {min_confidence: 30%}", "a bare number"),
        ("model: {user_words: 甲乙, user_dictionary: /dev/null}", "write a list"),
        ("model: {user_dictionary: [a, b]}", "the path of one file"),
        pytest.param("a: " + "[" * 5000, "nested too deeply", id="deep"),
        ("- a", "must hold sections"),
        ("kafka: {group_id: 客服}".encode("gbk"), "is not UTF-8"),
    ],
)
def test_a_wrong_config_is_refused_by_name(load, text, named):
    with pytest.raises(SettingsError) as refusal:
        load(text)
    assert named in str(refusal.value)
    assert "s3cret" not in str(refusal.value)


def test_a_wrong_variable_is_refused_by_name(load):
    with pytest.raises(SettingsError, match=r"kafka\.gruop_id: unknown key"):
        load(KNNSTREAM_KAFKA__GRUOP_ID="a")


def test_client_options_get_the_types_that_the_client_wants(load):
    kafka = load(
        "kafka:\n"
        "  client_options: {ssl_check_hostname: false, client_id: 7}\n"
        "  consumer_options: {session_timeout_ms: 30000}\n"
        "  producer_options: {compression_type: zstd, send_buffer_bytes: 4096}"
    ).kafka
    assert admin_options(kafka).items() >= {"ssl_check_hostname": False, "client_id": "7"}.items()
    assert consumer_options(kafka)["session_timeout_ms"] == 30_000
    assert producer_options(kafka)["send_buffer_bytes"] == 4096


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("consumer_options: {session.timeout.ms: 1}", "session.timeout.ms: unknown key"),
        ("consumer_options: {session_timeout_ms: soon}", "session_timeout_ms: Expected `int`"),
        ("consumer_options: {enable_auto_commit: true}", "enable_auto_commit: knnstream sets"),
        ("security: {protocol: SSL, ca_file: absent.pem}", "ca_file: No such file"),
    ],
)
def test_a_wrong_client_option_is_refused_by_name(load, text, named):
    with pytest.raises(SettingsError, match=named):
        consumer_options(load(f"kafka: {{{text}}}").kafka)


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "knnstream_daemon", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numba", "kafka", "redis", "jieba", "rjieba", "opencc", "scipy"}
