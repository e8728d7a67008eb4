"""What the metrics make of arriving labels."""

import pytest

from knnstream.messages.parser import Parser
from knnstream.model.model import Model
from knnstream.pipeline import Pipeline
from knnstream.settings.differences import own_answer_settings
from knnstream.state.replica import Replica
from knnstream_daemon.monitoring.grading import Grading
from knnstream_daemon.monitoring.health import Health
from knnstream_daemon.monitoring.metrics import Metrics
from tests.texts import corpus, topic_texts


class Monitored:
    """A pipeline that counts its batches as the daemon does."""

    def __init__(self):
        self.replica = Replica.scratch(Model())
        self.metrics = Metrics(Health(stall_seconds=10), max_labels=200)

    def process(self, *rows):
        messages = [Parser().parse_fields(row) for row in rows]
        grading = Grading(self.replica.model, messages)
        outcome = Pipeline(self.replica).process(messages)
        self.metrics.count_grades(grading.grades(self.replica.model, outcome))
        self.metrics.count_results([result for result in outcome.results if result])

    def count(self, name, **labels):
        return self.metrics.registry.get_sample_value(f"knnstream_{name}_total", labels)


@pytest.fixture
def monitored():
    monitored = Monitored()
    monitored.process({"id": "r", "text": "退款什么时候到账", "label": "售后/退款"})
    monitored.process({"id": "d", "text": "快递三天没有更新", "label": "物流/延误"})
    return monitored


def test_a_correction_counts_against_the_label_that_was_given(monitored):
    monitored.process({"text": "快递三天没有更新了", "label": "物流/延误"})
    monitored.process({"text": "退款什么时候能到账", "label": "售后/催办"})
    assert monitored.count("corrections", label="售后/退款") == 1
    assert monitored.count("corrections", label="物流/延误") == 0
    assert monitored.count("supplied_labels") == 2  # the two first examples


def test_a_stored_example_can_be_corrected_by_id_but_tests_nothing(monitored):
    scored = monitored.count("scored")
    monitored.process({"id": "r", "label": "售后/退款"}, {"id": "d", "label": "物流/丢件"})
    assert monitored.count("corrections", label="物流/延误") == 1
    assert not monitored.count("corrections", label="售后/退款")
    assert monitored.count("scored") == scored


def test_unknown_results_are_counted_by_reason(monitored):
    before = monitored.count("unknown", reason="novel")
    monitored.process({"text": "量子纠缠实验"}, {"text": "！！！"}, {"text": "退款什么时候到账"})
    assert monitored.count("unknown", reason="novel") == before + 1
    assert monitored.count("unknown", reason="blank") == 1


def test_a_stream_of_corrections_leaves_accuracy_alone():
    monitored, topics = Monitored(), list("abcdef")
    for text, label in zip(*corpus(topics, 60), strict=True):
        monitored.process({"text": text, "label": label})
    assert monitored.count("scored") > 300

    # Each text is mostly of one topic and belongs to the next, so the model gets it wrong.
    for number in range(120):
        topic, truth = topics[number % 6], topics[(number + 1 + number // 6 % 5) % 6]
        monitored.process({"text": topic_texts(topic, 1, seed=number + 1)[0], "label": truth})
    corrections = sum(monitored.count("corrections", label=topic) for topic in topics)
    assert corrections > 60
    assert monitored.count("scored_correct") / monitored.count("scored") > 0.92


def test_a_rules_results_are_counted_but_do_not_test_the_model(monitored):
    rules = [{"words": "12315", "label": "投诉"}]
    monitored.replica.answer_with(own_answer_settings({"rules": rules}))
    scored = monitored.count("scored")
    monitored.process({"text": "我要打12315", "label": "投诉"}, {"text": "12315见"})
    assert monitored.count("rule_matches", rule="12315") == 2
    assert monitored.count("scored") == scored
    monitored.process({"text": "登录收不到验证码", "label": "账号"})
    assert monitored.count("scored") == scored + 1
