"""What is announced as rising, and what is not."""

import random

import pytest

from knnstream import Classifier, InputError
from knnstream.model.model import Model
from knnstream.pipeline import Pipeline
from knnstream.results import TopicMessage
from knnstream.rising import watch as watching
from knnstream.rising.topics import (
    HOURLY_MESSAGES,
    KEPT_CHARS,
    KEPT_MESSAGES,
    KEPT_SECONDS,
    MAX_KEPT,
    MAX_RISING,
    QUIET_SECONDS,
    Occurrence,
    Sampler,
    Surge,
    Topics,
)
from knnstream.settings import ModelSettings
from knnstream.state.replica import Replica
from knnstream.text import Analyzer
from tests.rising.traffic import (
    LABELS,
    OUTAGE,
    about,
    messages,
    mixed,
    observe,
    outage,
    taught,
    usual,
)
from tests.texts import headlines, made_up_words, topic_texts


def watched(rows, model=None, batch_size=500, labelled=False):
    """The watch, and each announcement with its position in the stream."""
    model = model or taught().model
    watch, pipeline, found = watching.new_watch(model), Pipeline(Replica.scratch(model)), []
    for start in range(0, len(rows), batch_size):
        batch = messages(rows[start : start + batch_size], labelled)
        for position, topic in watching.observe(watch, batch, pipeline.process(batch), now=0):
            found.append((start + position, topic))
    return watch, found


@pytest.mark.parametrize("labelled", [False, True])
def test_a_subject_inside_a_taught_category_is_announced_once_and_early(labelled):
    rows = outage()
    _, [(position, topic)] = watched(rows, Model() if labelled else None, labelled=labelled)
    so_far = [row["id"] for row in rows[: position + 1] if OUTAGE in row["text"]]
    assert len(so_far) <= 12
    assert [message.id for message in topic.messages] == so_far
    assert (topic.name, topic.repeats, topic.labels) == (OUTAGE, False, {LABELS[0]: len(so_far)})
    assert topic.usual_rate == 0 < topic.rate


def test_it_gathers_its_messages_and_ends_under_the_same_id_and_may_rise_again():
    classifier = taught()
    observe(classifier, outage())
    [topic] = classifier.rising()
    assert (topic.status, topic.size, len(topic.messages)) == ("rising", 20, 20)
    assert topic.rate == pytest.approx(0.04, abs=0.01)
    assert topic.series[0] == 0 < topic.series[-1]

    observe(classifier, usual(600, seed=3))
    [ended] = classifier.rising()
    assert (ended.id, ended.name, ended.status) == (topic.id, OUTAGE, "ended")
    observe(classifier, mixed(about(OUTAGE, 30), usual(200, seed=4)))
    assert [(each.status, each.name) for each in classifier.rising()] == [
        ("rising", OUTAGE),
        ("ended", OUTAGE),
    ]


def test_a_long_outage_does_not_pass_for_usual_just_because_the_watch_is_young():
    watch, found = watched(usual(600) + mixed(about(OUTAGE, 300), usual(2700, seed=2)))
    assert len(found) == 1
    [topic] = watch.topics.views(str)
    assert (topic.status, topic.size, len(topic.messages)) == ("rising", 300, KEPT_MESSAGES)


def test_batches_change_no_announcement_and_watching_changes_no_result():
    rows = outage() + mixed(about("recalled kettle", 20, LABELS[1]), usual(300, seed=3))
    whole = watched(rows, batch_size=len(rows))[1]
    assert [topic.name for _, topic in whole] == [OUTAGE, "recalled kettle"]
    assert watched(rows, batch_size=7)[1] == whole
    unwatched = Pipeline(Replica.scratch(taught().model)).process(messages(rows))
    assert observe(taught(), rows) == unwatched.results


def test_usual_traffic_announces_nothing_though_a_category_is_renamed():
    classifier = taught()
    observe(classifier, usual(2000))
    classifier.rename(LABELS[0], "another name")
    observe(classifier, usual(2000, seed=2))
    assert classifier.rising() == []


def test_a_category_that_comes_five_times_as_often_is_one_topic():
    more = [{"id": f"m{n}", "text": t} for n, t in enumerate(topic_texts(LABELS[3], 300, seed=9))]
    _, [(_, topic)] = watched(usual(2000) + mixed(more, usual(300, seed=2)))
    assert (topic.name, list(topic.labels)) == (LABELS[3], [LABELS[3]])


def test_a_small_category_is_announced_once_it_has_stayed_frequent():
    def traffic(rare, seed):
        texts = topic_texts("rare", rare, seed)
        return mixed([{"id": text, "text": text} for text in texts], usual(2000 - rare, seed))

    classifier = taught()
    classifier.learn_many(topic_texts("rare", 20), ["rare"] * 20)
    _, [(_, topic)] = watched(traffic(10, seed=1) + traffic(50, seed=2), classifier.model)
    assert list(topic.labels) == ["rare"]


@pytest.mark.parametrize("numbered", [False, True])
def test_one_text_sent_over_and_over_is_one_topic_of_repeats(numbered):
    text = "Cheap watches at our shop, order today and get code {}"
    spam = [{"id": f"s{n * numbered}", "text": text.format(n * numbered)} for n in range(200)]
    watch, [(_, topic)] = watched(usual(1000) + mixed(spam, usual(400, seed=2)))
    assert topic.repeats
    assert topic.name in text.format(0)
    assert watch.topics.views(str)[0].size == 200


def test_the_examples_stand_in_for_the_usual_traffic_at_first():
    _, [(_, topic)] = watched(outage(before=0), taught(each=200).model)
    assert topic.name == OUTAGE


def test_a_name_that_the_examples_lack_but_the_traffic_always_had_does_not_rise(monkeypatch):
    monkeypatch.setattr("knnstream.rising.watch._OWN_BASELINE", 2000)
    everyday = [row for word in made_up_words("names", 20) for row in about(word, 12)]
    rows = mixed(everyday, usual(2800)) + mixed(about(OUTAGE, 20), usual(300, seed=2))
    watch, found = watched(rows, taught(each=400).model)
    assert [topic.name for _, topic in found] == [OUTAGE]
    assert watch.baseline().traffic is None


def test_examples_that_are_unlike_the_traffic_raise_no_flood():
    rng, topics = random.Random(0), [f"other{number}" for number in range(20)]
    texts = [topic_texts(rng.choice(topics), 1, seed=n)[0] for n in range(1500)]
    rows = [{"id": str(n), "text": text} for n, text in enumerate(texts)]
    rows += mixed(about(OUTAGE, 20, "other0"), rows[:200])
    _, found = watched(rows, taught(each=200).model)
    assert [topic.name for _, topic in found] == [OUTAGE]


def test_topics_and_their_texts_are_bounded_and_expire():
    subjects = [about(word, 10) for word in made_up_words("subjects", 150)]
    rows = [row for number, own in enumerate(subjects) for row in own + usual(10, seed=number)]
    long = [{"id": f"long{n}", "text": f"{OUTAGE} " + "x" * 9000} for n in range(20)]
    watch, found = watched(usual(2500) + rows + usual(500, seed=2) + long)
    topics = watch.topics
    assert len(found) > len(topics.by_id) == MAX_KEPT
    assert 0 < len(topics.rising) <= MAX_RISING
    assert 0 < sum(len(each.text) for each in topics.views(str)[0].messages) <= KEPT_CHARS
    topics.advance(0, now=QUIET_SECONDS)
    assert not topics.rising
    topics.drop_expired(now=QUIET_SECONDS + KEPT_SECONDS + 1)
    assert not topics.by_id


def test_topics_whose_ids_would_meet_get_one_each():
    topics = Topics()
    for term in (2, 4):
        occurrences = [Occurrence(None, frozenset([term]))]
        topics.start(Surge(term, False, 0.0, 500, occurrences, 0.0, "rise-000000", "name"), now=0)
    assert len(topics.rising) == 2


def test_a_topic_that_has_lost_its_name_takes_one_from_its_next_message():
    topics, analyzer = Topics(), Analyzer(ModelSettings())
    first, second = (
        Occurrence(TopicMessage(id, f"{id} outage", "", None), frozenset([2]))
        for id in ("a", "next")
    )
    topic = topics.start(Surge(2, False, 0.0, 500, [first], 0.0, "rise-1", "a outage", "a"), now=0)
    topics.erase("a".__eq__, analyzer)
    assert topic.name == ""
    topics.see(second, [2], now=0)
    topics.erase("a".__eq__, analyzer)
    assert (topic.name, topic.named_from) == ("next outage", "next")


def test_a_forget_reaches_the_messages_and_the_name():
    classifier, rows = taught(), outage()
    ids = [row["id"] for row in rows if OUTAGE in row["text"]]
    early = rows.index(next(row for row in rows if row["id"] == ids[2]))
    observe(classifier, rows[:early])
    classifier.forget(ids[0])  # It is in no topic yet.
    observe(classifier, rows[early:])
    for id in ids[1:10]:
        classifier.forget(id)
    [topic] = classifier.rising()
    assert ([message.id for message in topic.messages], topic.name) == (ids[10:], OUTAGE)
    for id in ids[10:]:
        classifier.forget(id)
    assert [(each.name, each.messages) for each in classifier.rising()] == [("", [])]


def test_renaming_a_topic_teaches_its_messages():
    classifier = taught()
    observe(classifier, outage())
    [topic] = classifier.rising()
    with pytest.raises(InputError, match="no category 'outage' to merge into"):
        classifier.merge(topic.id, "outage")
    with pytest.raises(InputError, match="'stranger' is not a member"):
        classifier.rename(topic.id, "outage", leave_out=["stranger"])
    classifier.rename(topic.id, "outage", leave_out=[topic.messages[0].id])
    assert classifier.model.category("outage").size == 19
    assert classifier.tag_one(about(OUTAGE, 21)[-1]["text"]).label == "outage"
    assert classifier.rising()[0].adopted_as == "outage"


def test_only_the_messages_that_were_read_are_adopted():
    classifier = taught()
    observe(classifier, outage())
    [topic] = classifier.rising()
    observe(classifier, about(OUTAGE, 140)[20:])
    with pytest.raises(InputError, match="is not a member"):  # It has been pushed out.
        classifier.rename(topic.id, "outage", only=[topic.messages[0].id])
    classifier.rename(topic.id, "outage", only=topic.messages[1:])
    taught_ids = [each.id for each in classifier.model.members("outage")]
    assert taught_ids == [each.id for each in topic.messages[1:]]


def test_a_chinese_subject_is_named_whole():
    classifier = Classifier()
    around = zip(
        ["今天", "网传", "大家", "恭喜", "原来", "直击", "再看", "现场", "据说", "路透"],
        made_up_words(0, 10),
        strict=True,
    )
    rows = [{"id": word, "text": f"{lead}鞠婧祎新剧{word}"} for lead, word in around]
    observe(classifier, usual(2500) + rows)
    assert [topic.name for topic in classifier.rising()] == ["鞠婧祎新剧"]


@pytest.mark.parametrize(("a_second", "watched_an_hour"), [(2, 7200), (5000, HOURLY_MESSAGES)])
def test_heavy_traffic_is_sampled_and_light_traffic_is_not(a_second, watched_an_hour):
    sampler, batch = Sampler(), range(a_second * 60)
    picked = [len(sampler.pick(batch, now=60 * minute)) for minute in range(300)]
    assert sum(picked[-60:]) == pytest.approx(watched_an_hour, rel=0.05)


def test_categories_do_not_rise_by_being_taught_after_unlabelled_traffic():
    classifier = Classifier(discovery={"mode": "off"})
    classifier.observe_many(headlines(4000, 0, size=3000)[0])
    classifier.learn_many(*headlines(40, 1, size=3000))
    classifier.observe_many(headlines(4000, 2, size=3000)[0])
    assert classifier.rising() == []
