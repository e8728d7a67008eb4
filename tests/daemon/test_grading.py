"""What the metrics make of arriving labels."""

import math
import random

import pytest

from knnstream.events import Learn
from knnstream.messages.parser import Parser
from knnstream.model.model import Model
from knnstream.pipeline import Pipeline
from knnstream.pipeline.labels_by_id import recall_texts
from knnstream.settings.differences import own_answer_settings
from knnstream.state.replica import Replica
from knnstream.state.text_memory import RecentTexts
from knnstream_daemon.monitoring.grading import Grading
from knnstream_daemon.monitoring.health import Health
from knnstream_daemon.monitoring.metrics import Metrics
from tests.texts import corpus, topic_texts


class Monitored:
    """A pipeline that counts its batches as the daemon does."""

    def __init__(self):
        self.replica = Replica.scratch(Model())
        self.memory = RecentTexts()
        self.metrics = Metrics(Health(stall_seconds=10), max_labels=200)

    def process(self, *rows):
        messages = [Parser().parse_fields(row) for row in rows]
        messages, texts = recall_texts(messages, self.memory, lambda event: False)
        self.memory.update(texts)
        grading = Grading(self.replica.model, messages)
        outcome = Pipeline(self.replica).process(messages)
        self.metrics.count_batch(outcome, 0.0)
        self.metrics.count_grades(grading.grades(self.replica.model, outcome))
        self.metrics.count_results([result for result in outcome.results if result])
        return outcome.results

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


@pytest.mark.parametrize("is_picked", [False, True])
def test_noisy_labels_give_no_accuracy_if_only_the_less_sure_answers_get_one(is_picked):
    monitored, rng = Monitored(), random.Random(0)
    topics = [f"topic {number}" for number in range(10)]
    texts, labels = corpus(topics, 200, own=2, shared=6)
    noisy = [rng.choice(topics) if rng.random() < 0.4 else label for label in labels]
    monitored.replica.append([Learn(str(n), texts[n], (noisy[n],)) for n in range(1000)])
    for start in range(1000, 2000, 50):
        results = monitored.process(
            *({"id": n, "text": texts[n]} for n in range(start, start + 50))
        )
        if is_picked:
            results.sort(key=lambda each: each.candidates[0].confidence)
        ids = rng.sample([int(each.id) for each in results[:30]], 30)
        monitored.process(*({"id": n, "label": noisy[n]} for n in ids))
    figure = monitored.metrics.registry.get_sample_value("knnstream_rolling_accuracy")
    assert math.isnan(figure) == is_picked


def test_a_machines_label_does_not_test_the_model(monitored):
    scored = monitored.count("scored")
    monitored.process({"text": "登录收不到验证码", "label": "账号", "label_source": "machine"})
    assert monitored.count("scored") == scored
