"""Reading the config, and refusing a wrong one by name."""

import subprocess
import sys

import pytest

from knnstream.errors import SettingsError
from knnstream.settings import ModelSettings
from knnstream_daemon.config import Config
from knnstream_daemon.config_loader import load_config
from knnstream_daemon.kafka.options import admin_options, consumer_options, producer_options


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


@pytest.mark.parametrize("password", ["0123", "1e3", "true", "[a]", "null"])
def test_a_password_is_taken_as_written(load, tmp_path, password):
    (tmp_path / "secret").write_text(password + "\r\n")
    configs = [
        load(KNNSTREAM_STATE__PASSWORD=password),
        load(f"state: {{password: '{password}'}}"),
        load(f"state: {{password_file: {tmp_path / 'secret'}}}"),
    ]
    assert [config.state.read_password() for config in configs] == [password] * 3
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
