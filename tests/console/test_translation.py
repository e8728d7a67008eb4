import ast
import re
import string
from pathlib import Path

import pytest
from jinja2 import nodes

import knnstream
import knnstream_daemon
from knnstream import evaluation
from knnstream.evaluation import measures, page
from knnstream.translation import phrases, preferred_language
from knnstream_daemon.cli.commands import replay
from knnstream_daemon.web import console, problems
from knnstream_daemon.web.console.rendering import PHRASES, templates

CODED = ("Detail", "InputError", "NotFound", "Forbidden", "MissingExtra", "CannotResume")
REACHED = re.compile(
    r"knnstream/(labels|model/|pipeline/|review/|rising/|messages/(files/|origins|parser|values))"
    r"|knnstream_daemon/web/(?!api/)"
)
# Errors of that code which only a program's arguments, a folder or a Kafka record can cause.
NOT_FROM_A_PAGE = re.compile(
    "must not be negative|taken at once|Idempotency-Key|folder|{path}|name is not UTF-8"
    "|file is longer|reworded|count must be"
)
NEVER_SHOWN = {"refused", "empty", "teaching_off", "unknown_id"}


def modules(*packages):
    files = (path for each in packages for path in Path(each.__file__).parent.rglob("*.py"))
    return {path: ast.parse(path.read_text("utf-8")) for path in files}


def template_sources():
    """Those of the console, and of replay's report."""
    for environment in (templates(), page.templates()):
        for name in environment.list_templates(extensions=["html"]):
            yield environment, environment.loader.get_source(environment, name)[0]


def phrases_in_use():
    """A phrase that is no literal has no `value`, and fails here."""
    found = set(PHRASES.values())
    found.update(text for each in measures.MEASURES for text in (each.title, each.tile) if text)
    for environment, source in template_sources():
        tree = environment.parse(source)
        calls = (
            call for call in tree.find_all(nodes.Call) if getattr(call.node, "name", "") == "_"
        )
        found.update(call.args[0].value for call in calls)
    for tree in modules(console, evaluation, replay).values():
        for call in ast.walk(tree):
            is_translated = isinstance(call, ast.Call) and ast.unparse(call.func) in (
                "_",
                "visit.say",
                "self.say",
            )
            if is_translated and ast.unparse(call.args[0]) != "phrase":
                found.add(call.args[0].value)
    return found


def test_each_phrase_has_its_chinese_and_none_is_spare():
    used, translated = phrases_in_use(), phrases("zh").keys()
    assert sorted(used - translated) == []
    assert sorted(translated - used) == []


def fields(phrase):
    return {name for _, name, _, _ in string.Formatter().parse(phrase) if name}


def test_a_translation_has_the_fields_of_its_phrase():
    assert [en for en, zh in phrases("zh").items() if fields(en) != fields(zh)] == []


def test_templates_have_no_english_outside_a_phrase():
    words = set()
    for environment, source in template_sources():
        tokens = environment.lex(source)
        html = "".join(text if kind == "data" else " " for _, kind, text in tokens)
        words.update(re.findall("[A-Za-z]{2,}", re.sub("<[^>]*>", " ", html)))
    assert words == {"knnstream", "Shift", "Enter", "Esc", "Backspace"}


def test_each_code_has_a_phrase_with_its_fields_and_no_phrase_is_spare():
    raised = set()
    for tree in modules(knnstream, knnstream_daemon).values():
        for call in ast.walk(tree):
            name = ast.unparse(call.func) if isinstance(call, ast.Call) else ""
            if name in CODED and call.args[1:] and isinstance(call.args[1], ast.Constant):
                raised.add(code := call.args[1].value)
                assert {each.arg for each in call.keywords} == fields(PHRASES[code]), code
    assert sorted(PHRASES.keys() - raised - reasons_shown()) == []


def calls_of_the_console(*names):
    """Those that a page's request can reach, each with the errors that are being handled there."""

    def walk(node, handled):
        if isinstance(node, ast.Call) and ast.unparse(node.func) in names:
            yield node, handled
        for child in ast.iter_child_nodes(node):
            yield from walk(child, {*handled, getattr(node, "name", None)})

    for path, tree in modules(knnstream, knnstream_daemon).items():
        if REACHED.search(path.as_posix()):
            yield from walk(tree, ())


def reasons_shown():
    """The reason of a refusal or a bad message serves as its code."""
    calls = [call for call, _ in calls_of_the_console("Refusal", "BadMessage")]
    reasons = (call.args[ast.unparse(call.func) == "Refusal"] for call in calls)
    found = {each.value for each in reasons if isinstance(each, ast.Constant)}
    return (found | {reason for *_, reason in problems._KINDS} | {"bad_request"}) - NEVER_SHOWN


def test_each_error_that_the_console_can_show_has_a_code():
    """One that quotes the error being handled keeps that one's code."""
    lacking = [
        source
        for call, handled in calls_of_the_console(*CODED)
        if len(call.args) == 1
        and handled.isdisjoint(each.id for each in ast.walk(call) if isinstance(each, ast.Name))
        and not NOT_FROM_A_PAGE.search(source := ast.unparse(call))
    ]
    assert lacking == []
    assert sorted(reasons_shown() - PHRASES.keys()) == []


@pytest.mark.parametrize(
    ("header", "language"),
    [("zh-CN,zh;q=0.9,en;q=0.8", "zh"), ("en-US,zh;q=0.5", "en"), ("ja, ZH-tw", "zh"), ("", "en")],
)
def test_the_language_is_the_first_that_there_is(header, language):
    assert preferred_language(header) == language
