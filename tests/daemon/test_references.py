"""config.yaml and the reference pages say what the code does."""

import re
from pathlib import Path

import msgspec
import yaml

from knnstream import Classifier
from knnstream.rising.topics import SavedTopics, Topic, Topics
from knnstream.settings import ModelSettings
from knnstream_daemon.config.loader import load_config
from knnstream_daemon.config.schema import Config
from knnstream_daemon.monitoring.grading import Grade
from knnstream_daemon.monitoring.health import Health
from knnstream_daemon.monitoring.metrics import Metrics, WebMetrics

ROOT = Path(__file__).parents[2]


def flatten(values, path=""):
    flat = {}
    for key, value in values.items():
        is_section = isinstance(value, dict) and value
        flat |= flatten(value, f"{path}{key}.") if is_section else {path + key: value}
    return flat


def defaults():
    config, model = (
        msgspec.json.decode(msgspec.json.encode(v)) for v in (Config(), ModelSettings())
    )
    return flatten(config | {"model": model | {"user_dictionary": None}})


def table_rows(page, pattern):
    return re.findall(pattern, (ROOT / "docs" / page).read_text(encoding="utf-8"), re.MULTILINE)


def test_config_yaml_as_shipped_changes_nothing():
    assert load_config(ROOT / "config.yaml", environment={}) == Config()


def test_config_yaml_shows_every_key_at_its_default(tmp_path):
    text = (ROOT / "config.yaml").read_text(encoding="utf-8")
    uncommented = re.sub(r"^#(?=  )", "", text, flags=re.MULTILINE)
    assert flatten(yaml.safe_load(uncommented)) == defaults()
    (tmp_path / "config.yaml").write_text(uncommented, encoding="utf-8")
    model = load_config(tmp_path / "config.yaml", environment={}).model
    assert ModelSettings().updated(model) == ModelSettings()


def test_the_config_reference_lists_every_key_with_its_default():
    rows = table_rows("configuration.md", r"^\| `(\w+\.[\w.]+)` \| `(.*?)` \|")
    assert {key: yaml.safe_load(default) for key, default in rows} == defaults()


def test_the_metrics_reference_lists_every_metric_with_its_type_and_labels():
    metrics = Metrics(Health(1), max_labels=1)
    metrics.show_settings(ModelSettings(), differing=())
    WebMetrics(metrics.registry).count("/", 200, 0)
    metrics.show_lag({("topic", 0): 0})
    topic = Topic("rise-0", "", "", [], False, frozenset(), 0, 0, origin=0, counts=[1])
    metrics.rising.show(Topics(SavedTopics(1, [topic])), watched_share=1)
    classifier = Classifier(questions={"mood": {}})
    classifier.learn_one("thanks a lot", "glad", question="mood")
    metrics.questions.show(classifier.model)
    metrics.questions.count_results(classifier.tag_many(["thanks a lot"]))
    metrics.questions.count_grades([Grade("mood", True, [], True, True, True, 1.0)])
    served = {
        family.name + ("_total" if family.type == "counter" else ""): (
            family.type,
            set(family.samples[0].labels) - {"le"},
        )
        for family in metrics.registry.collect()
        if not family.name.startswith("process_")
    }
    rows = table_rows("metrics.md", r"^\| `(knnstream_\w+)` \| (\w+) \|(.*?)\|")
    assert {name: (kind, set(re.findall(r"\w+", labels))) for name, kind, labels in rows} == served
