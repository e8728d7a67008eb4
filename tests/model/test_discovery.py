import re

import pytest

from knnstream import Classifier, InputError
from knnstream.events import Observe, Relabel
from knnstream.model.discovery.lifecycle import KEPT_MEMBERS
from knnstream.model.model import Model
from tests.texts import corpus, discover, made_up_words, starter, topic_texts


def discovered(classifier):
    return [each for each in classifier.categories() if each.kind == "discovered"]


def strangers(count):
    return [" ".join(made_up_words(number, 5)) for number in range(count)]


def test_a_new_topic_becomes_a_category_with_keywords():
    classifier = starter()
    results = classifier.observe_many(topic_texts("new", 20))
    assert {each.status for each in results[:7]} == {"unknown"}
    assert re.fullmatch("new-[0-9a-f]{6}", results[-1].label)
    (category,) = discovered(classifier)
    assert set(category.keywords) <= set(made_up_words("new", 10))
    assert set(category.samples) <= set(topic_texts("new", 20))
    assert classifier.tag_one(topic_texts("new", 1, seed=1)[0]).label == category.label
    assert len(classifier) == 3


def test_blank_texts_and_repeats_make_no_category():
    classifier = starter()
    classifier.observe_many(["", "！！！"] * 20, range(40))
    assert classifier.model.counts().novel_clusters == 0
    classifier.observe_many([f"量子纠缠实验取得重大突破 {n}" for n in range(40)], range(40))
    assert classifier.model.counts().novel_clusters == 1
    assert discovered(classifier) == []


def test_a_word_that_taught_examples_share_makes_no_topic():
    words = " ".join(made_up_words("everywhere", 2))
    texts, labels = corpus([f"topic{number}" for number in range(10)], 100)
    stream = [f"{words} {text}" for text in strangers(30)]
    untaught, taught = Classifier(), Classifier()
    taught.learn_many([f"{words} {text}" for text in texts], labels)
    assert untaught.observe_many(stream)[-1].status == "discovered"
    assert len({each.cluster for each in taught.observe_many(stream)}) == 30


def test_a_text_that_is_sent_again_keeps_its_cluster_unless_it_has_changed():
    classifier = starter()
    first = classifier.observe_one("量子纠缠实验", id=1).cluster
    assert classifier.observe_one("量子纠缠实验", id=1).cluster == first
    assert classifier.observe_one("火山喷发预警", id=1).cluster != first
    assert classifier.model.counts().novel_clusters == 1


def test_tagging_alone_changes_nothing():
    classifier = starter()
    before = classifier.model.digest()
    classifier.tag_many(topic_texts("new", 30))
    assert classifier.model.digest() == before


@pytest.mark.parametrize(("mode", "categories"), [("suggest", 1), ("off", 0)])
def test_modes_that_give_no_label(mode, categories):
    classifier = starter(discovery={"mode": mode})
    results = classifier.observe_many(topic_texts("new", 30))
    assert {each.status for each in results} == {"unknown"}
    assert len(discovered(classifier)) == categories


@pytest.mark.parametrize(
    ("parents", "prefix"), [(["a/x"], "a/x/new-"), (["a/x", "a/y"], "a/new-"), (["a", "b"], "new-")]
)
def test_the_parent_is_the_deepest_that_members_agree_on(parents, prefix):
    discovery = Model().discovery
    for number, text in enumerate(topic_texts("new", 20)):
        event = Observe(str(number), text, tuple(text.split()), parents[number % len(parents)])
        placement = discovery.observe(event)
    assert placement.label.startswith(prefix)


def test_an_id_keeps_its_meaning_through_restart_rename_and_merge(tmp_path):
    classifier = starter()
    label = discover(classifier, "new")
    probe = topic_texts("new", 1, seed=1)[0]
    classifier.observe_many(strangers(5000))
    classifier.save(tmp_path / "model")
    classifier = Classifier.load(tmp_path / "model")
    assert classifier.tag_one(probe).label == label

    classifier.rename(label, "新/话题")
    assert classifier.tag_one(probe).label == "新/话题"
    classifier.merge("新/话题", "售后/退款")
    id = classifier.learn_one("另一条", label)
    assert classifier.model.examples[id].labels == ("售后/退款",)

    classifier.delete("售后")
    assert discover(classifier, "new") != label


def test_adoption_teaches_the_members_except_those_left_out():
    classifier = starter()
    label = discover(classifier, "new")
    members = [each.id for each in classifier.model.members(label)]
    with pytest.raises(InputError, match="reserved"):
        classifier.learn_one("text", label)
    with pytest.raises(InputError, match="not a member"):
        classifier.rename(label, "named", leave_out=["nobody"])
    classifier.rename(label, "named", leave_out=members[:2])
    assert [each.id for each in classifier.model.members("named")] == members[2:]
    assert discovered(classifier) == []


def test_a_member_can_be_labelled_or_forgotten_by_id(tmp_path):
    classifier = starter()
    first, second, *_ = classifier.model.members(discover(classifier, "new"))
    classifier.model.apply([Relabel(first.id, ("named",))])
    assert classifier.model.examples[first.id].text == first.text
    assert classifier.forget(second.id)
    classifier.observe_one(second.text, second.id)  # It arrives late, by another partition.
    classifier.save(tmp_path / "model")
    assert second.text.encode() not in (tmp_path / "model").read_bytes()


def test_a_deleted_category_is_not_proposed_again():
    classifier = starter()
    classifier.delete(discover(classifier, "new"))
    classifier.observe_many(topic_texts("new", 60, seed=1))
    assert discovered(classifier) == []


def test_merging_two_discovered_categories():
    classifier = starter()
    first, second = discover(classifier, "first"), discover(classifier, "second")
    classifier.merge(first, second)
    assert classifier.tag_one(topic_texts("first", 1, seed=1)[0]).label == second
    classifier.rename(second, "named")
    assert classifier.model.resolve(first) == "named"


def test_twins_merge_once_texts_bridge_them():
    classifier = starter()
    discover(classifier, "first"), discover(classifier, "second")
    pairs = zip(topic_texts("first", 120, seed=1), topic_texts("second", 120, seed=1), strict=True)
    classifier.observe_many([f"{a} {b}" for a, b in pairs])
    assert len(discovered(classifier)) == 1


def test_idle_clusters_expire_and_idle_categories_retire():
    classifier = starter(discovery={"expire_after": 50, "retire_after": 200})
    discover(classifier, "new")
    classifier.observe_many(strangers(150))
    assert (len(discovered(classifier)), classifier.model.counts().novel_clusters) == (1, 52)
    classifier.observe_many(strangers(300)[150:])
    assert discovered(classifier) == []


def test_what_is_kept_is_capped():
    classifier = starter(discovery={"max_clusters": 20, "max_categories": 3})
    labels = [discover(classifier, f"topic{number}", 130) for number in range(5)]
    classifier.observe_many(strangers(100))
    assert {each.label for each in discovered(classifier)} == set(labels[2:])
    assert len(classifier.model.discovery.clusters.by_member) == 20 + 3 * KEPT_MEMBERS
