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
from knnstream_daemon.web import console
from knnstream_daemon.web.console.problems import PHRASES
from knnstream_daemon.web.console.rendering import templates

CODED = ("Detail", "InputError", "NotFound", "MissingExtra", "CannotResume")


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
    assert words == {"knnstream", "Shift", "Enter", "Esc"}


def test_each_code_has_a_phrase_with_its_fields_and_no_phrase_is_spare():
    raised = set()
    for tree in modules(knnstream, knnstream_daemon).values():
        for call in ast.walk(tree):
            name = ast.unparse(call.func) if isinstance(call, ast.Call) else ""
            if name in CODED and call.args[1:] and isinstance(call.args[1], ast.Constant):
                raised.add(code := call.args[1].value)
                assert {each.arg for each in call.keywords} == fields(PHRASES[code]), code
    reasons = {"not_found", "too_large", "other_site", "cannot_teach", "busy", "bug"}
    assert PHRASES.keys() - raised == reasons


@pytest.mark.parametrize(
    ("header", "language"),
    [("zh-CN,zh;q=0.9,en;q=0.8", "zh"), ("en-US,zh;q=0.5", "en"), ("ja, ZH-tw", "zh"), ("", "en")],
)
def test_the_language_is_the_first_that_there_is(header, language):
    assert preferred_language(header) == language
