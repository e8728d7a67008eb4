import contextlib
import random

import pytest

from knnstream import Classifier, InputError
from knnstream.events import Learn
from tests.texts import discover, starter


def stored_label(classifier, label):
    (stored,) = classifier.model.examples[classifier.learn_one("另一条", label)].labels
    return stored


def test_renaming_moves_a_subtree_and_later_labels_follow():
    classifier = starter()
    classifier.rename("售后", "服务/售后")
    assert classifier.tag_one("退款多久能到账").label == "服务/售后/退款"
    assert stored_label(classifier, "售后/退款") == "服务/售后/退款"
    assert stored_label(classifier, "售后/维修") == "服务/售后/维修"


def test_renaming_back_and_swapping_names():
    classifier = starter()
    classifier.rename("售后", "甲")
    classifier.rename("物流", "售后")
    classifier.rename("甲", "物流")
    assert classifier.tag_one("退款多久能到账").label == "物流/退款"
    assert stored_label(classifier, "售后/丢件") == "售后/丢件"
    assert stored_label(classifier, "甲/退款") == "物流/退款"


def test_a_name_that_was_moved_away_can_be_a_parent_again():
    classifier = starter()
    classifier.rename("售后", "服务")
    classifier.rename("物流/延误", "售后/延误")
    classifier.forget(classifier.model.members("售后/延误")[0].id)
    assert stored_label(classifier, "售后/延误") == "售后/延误"


def test_a_category_can_be_moved_below_its_own_name():
    classifier = starter()
    classifier.rename("售后/退款", "售后/退款/进度")
    assert classifier.tag_one("退款多久能到账").label == "售后/退款/进度"
    assert stored_label(classifier, "售后/退款") == "售后/退款/进度"
    assert stored_label(classifier, "售后/退款/金额") == "售后/退款/金额"


def test_the_children_of_a_category_moved_below_its_own_name_follow_too():
    classifier = starter()
    classifier.rename("售后", "售后/旧")
    assert stored_label(classifier, "售后/退款") == "售后/旧/退款"


def test_merging_a_parent_into_its_child_leaves_the_child_in_place():
    classifier = starter()
    classifier.learn_one("联系人工售后", "售后")
    classifier.merge("售后", "售后/退款")
    assert len(classifier.model.taxonomy.members["售后/退款"]) == 2
    assert stored_label(classifier, "售后") == "售后/退款"


def test_an_old_label_follows_a_rename_and_then_a_merge_below_it():
    classifier = starter()
    classifier.rename("售后", "服务")
    classifier.learn_one("换货手续", "售后/换货")
    classifier.merge("服务/换货", "服务/退款")
    assert stored_label(classifier, "售后/换货") == "服务/退款"


def test_a_label_that_was_used_again_follows_its_latest_move():
    classifier = starter()
    classifier.merge("售后/退款", "物流/延误")
    classifier.learn_one("退款进度", "财务/退款")
    classifier.rename("财务", "售后")
    classifier.rename("售后", "服务")
    assert stored_label(classifier, "售后/退款") == "服务/退款"


def test_an_alias_cannot_make_a_label_too_deep():
    classifier = starter()
    classifier.rename("售后", "a/b/c/d/e/f/g")
    with pytest.raises(InputError, match="levels"):
        classifier.learn_one("退款", "售后/退款/进度")


def test_a_discovered_category_is_curated_when_a_hyphen_separates_levels():
    classifier = starter(separator="-")
    label = discover(classifier, "new")
    with pytest.raises(InputError, match="reserved"):
        classifier.learn_one("另一条", label)
    classifier.rename(label, "活动-抽奖")
    assert stored_label(classifier, label) == "活动-抽奖"


def test_a_new_separator_does_not_split_a_category_in_two(tmp_path):
    classifier = Classifier()
    classifier.learn_many(["退款", "换货"], ["售后 > 退款", "售后 > 换货"])
    classifier.merge("售后 > 换货", "售后 > 退款")
    classifier.save(tmp_path / "model")
    classifier = Classifier.load(tmp_path / "model", separator=">")
    assert stored_label(classifier, "售后 > 换货") == "售后>退款"
    assert [each.label for each in classifier.categories()] == ["售后", "售后>退款"]


@pytest.mark.parametrize("seed", range(5))
def test_after_any_move_an_old_label_leads_to_where_its_examples_went(seed):
    rng, classifier = random.Random(seed), Classifier()
    model = classifier.model

    def label():
        return "/".join(rng.choices("abc", k=rng.randint(1, 3)))

    for number in range(150):
        with contextlib.suppress(InputError):
            classifier.learn_one(f"text {number}", [label(), label()], id=number % 20)
            before = dict(model.examples)
            rng.choice([classifier.rename, classifier.merge])(label(), label())
            for id, example in before.items():
                for gone in set(example.labels) - model.taxonomy.members.keys():
                    assert model.resolve(gone) in model.examples[id].labels


def test_merging_joins_examples():
    classifier = starter()
    classifier.learn_one("又慢又要退款", ["售后/退款", "物流/延误"], id="both")
    classifier.merge("物流/延误", "售后/退款")
    assert classifier.tag_one("快递没有更新").label == "售后/退款"
    assert classifier.model.examples["both"].labels == ("售后/退款",)
    assert stored_label(classifier, "物流/延误") == "售后/退款"


def test_deleting_keeps_an_example_that_has_another_label():
    classifier = starter()
    classifier.learn_one("又慢又贵", ["价格", "物流/延误"], id="both")
    classifier.delete("物流")
    assert classifier.tag_one("快递三天没有更新").status == "unknown"
    assert classifier.model.examples["both"].labels == ("价格",)


def test_a_retried_command_is_applied_once():
    model = starter().model
    delete = model.delete("售后", "token")
    model.apply([delete, Learn("late", "退款", ("售后/退款",)), delete])
    assert "late" in model.examples


@pytest.mark.parametrize(
    ("command", "source", "target", "cause"),
    [
        ("rename", "没有", "别的", "no category '没有'"),
        ("rename", "售后", "物流", "exists already"),
        ("rename", "售后", "new-3fa2c1", "reserved"),
        ("rename", "售后", "a/b/c/d/e/f/g/h", "levels"),
        ("merge", "售后", "没有", "no category '没有'"),
        ("merge", "售后", "售后", "into itself"),
    ],
)
def test_impossible_commands_are_refused(command, source, target, cause):
    with pytest.raises(InputError, match=cause):
        getattr(starter(), command)(source, target)


def test_the_tree_counts_subtrees_and_a_category_has_keywords():
    classifier = starter()
    classifier.learn_many(["我的退款还没到", "我的尺码要换货"], ["售后/退款", "售后/换货"])
    tree = [(each.label, each.size, each.total) for each in classifier.categories()]
    assert tree[:3] == [("售后", 0, 3), ("售后/换货", 1, 1), ("售后/退款", 2, 2)]
    assert classifier.model.category("售后/退款").keywords[0] == "退款"


def test_a_rename_takes_no_listed_category_out_of_the_list():
    classifier = Classifier(categories=["a/x", "a/y", "b/x"])
    classifier.learn_one("退款什么时候到账", "a/x")
    with pytest.raises(InputError, match=r"'b/y' is not in model\.categories"):
        classifier.rename("a", "b")
    classifier.rename("a/x", "b/x")
    assert stored_label(classifier, "a/y") == "a/y"
