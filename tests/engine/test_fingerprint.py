"""An index is rebuilt when the libraries treat text otherwise, whatever their version numbers."""

import pytest

from knnstream.engine import fingerprint as module
from knnstream.engine.fingerprint import fingerprint
from knnstream.settings import ModelSettings
from knnstream.text import Analyzer


@pytest.fixture
def before():
    yield fingerprint(ModelSettings())
    module._text_handling.cache_clear()


def afresh():
    module._text_handling.cache_clear()
    return fingerprint(ModelSettings())


def test_a_release_that_changes_nothing_keeps_the_fingerprint(before, monkeypatch):
    monkeypatch.setattr("importlib.metadata.version", lambda package: "99.0.1")
    assert afresh() == before


def test_one_character_that_is_folded_otherwise_changes_it(before, monkeypatch):
    normalize = module.normalize
    monkeypatch.setattr(module, "normalize", lambda text: normalize(text.replace("龜", "龍")))
    assert afresh() != before


def test_a_segmenter_that_cuts_otherwise_changes_it(before, monkeypatch):
    monkeypatch.setattr(
        module, "Analyzer", lambda _: Analyzer(ModelSettings(user_words=("时候到账",)))
    )
    assert afresh() != before


def test_only_the_settings_of_the_index_count(before):
    assert fingerprint(ModelSettings(min_confidence=0.9, max_examples=5)) == before
    assert fingerprint(ModelSettings(title_weight=1)) != before
