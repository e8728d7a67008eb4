"""The rules of `model.rules`: words or a pattern that decide a label ahead of the model."""

import functools
import re
from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct, structs

from knnstream.errors import InputError, SettingsError
from knnstream.labels import clean_label, discovered_name, lineage
from knnstream.side_fields import own_title, values_in, with_fields

MAX_RULES = 1000
MAX_WORDS = 50_000  # of all rules together

ShortText = Annotated[str, Meta(max_length=200)]


class Rule(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """It fires on a text that has any of its `words`, or in which its `pattern` is found.

    Each field in `when` must also have one of the values given. That alone may be the rule.
    """

    label: str
    words: ShortText | tuple[ShortText, ...] = ()
    pattern: Annotated[str, Meta(max_length=2000)] = ""
    name: ShortText = ""
    when: dict[str, ShortText | tuple[ShortText, ...]] = {}

    def __hash__(self) -> int:
        return hash((self.label, self.words, self.pattern))


class RuleMatcher:
    """Says which rules fire on a text. Raises SettingsError for a rule that cannot be compiled."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        # Imported here, so that nothing is loaded where there are no rules.
        from knnstream.text import matching

        self._fold, self._patterns = matching.fold, matching.PatternFinder()
        try:
            for number, rule in enumerate(rules):
                place = f"model.rules[{number}]"
                if not all(self._fold(word).strip() for word in rule.words):
                    raise InputError("a word is empty")
                if rule.pattern:
                    self._patterns.add(number, rule.pattern)
            place = "model.rules"
            self._patterns.compile()
        except InputError as error:
            raise SettingsError(f"{place}: {error}") from None
        self._wordless = {n for n, rule in enumerate(rules) if not (rule.words or rule.pattern)}
        self._conditions = [[_wanted(*each) for each in rule.when.items()] for rule in rules]
        self._words = matching.WordFinder(
            (number, word) for number, rule in enumerate(rules) for word in rule.words
        )

    def firing(self, title: str, text: str) -> list[int]:
        """The positions of the rules that fire on the title or on the text, in ascending order."""
        found, fields, title = set(self._wordless), {*values_in(title)}, own_title(title)
        for part in (title, text) if title and text else (title or text,):
            folded = self._fold(part)
            found |= self._words.find(folded) | self._patterns.find(folded)
        return [n for n in sorted(found) if all(fields & each for each in self._conditions[n])]


def _wanted(name: str, values: Sequence[str]) -> set[tuple[str, str]]:
    return {pair for value in values for pair in values_in(with_fields("", {name: value}))}


@functools.lru_cache(maxsize=4)
def rule_matcher(rules: tuple[Rule, ...]) -> RuleMatcher:
    return RuleMatcher(rules)


def checked_rules(
    rules: Sequence[Rule], separator: str, categories: Sequence[str]
) -> tuple[Rule, ...]:
    """Give each rule a name, a clean label and a tuple of words, or say why it cannot work."""
    checked: dict[str, Rule] = {}
    for number, rule in enumerate(rules):
        try:
            rule = _checked(rule, separator, categories)
            if rule.name in checked:
                raise InputError(f"an earlier rule is named {rule.name!r} too: give each a `name`")
        except InputError as error:
            raise SettingsError(f"model.rules[{number}]: {error}") from None
        checked[rule.name] = rule
    complete = tuple(checked.values())
    if len(complete) > MAX_RULES or sum(len(rule.words) for rule in complete) > MAX_WORDS:
        raise SettingsError(f"model.rules: at most {MAX_RULES:,} rules and {MAX_WORDS:,} words")
    if complete:
        rule_matcher(complete)
    return complete


def _checked(rule: Rule, separator: str, categories: Sequence[str]) -> Rule:
    words = (rule.words,) if isinstance(rule.words, str) else rule.words
    # In a list, a comma that is left was quoted, and so belongs to a phrase.
    between_words = "[,，;；、|]" if isinstance(rule.words, str) else "[、|]"
    if any(re.search(between_words, word) for word in words):
        raise InputError("write several words as a list, such as [a, b]")
    if "\b" in rule.pattern:
        raise InputError(
            "the pattern's \\b became a backspace: use single quotes, or r'' in Python"
        )
    if not (words or rule.pattern or rule.when):
        raise InputError("a rule needs `words` or a `pattern`, or a field under `when`")
    when = {name: (x,) if isinstance(x, str) else x for name, x in rule.when.items()}
    tested = [f"{name}={value}" for name, values in when.items() for value in values[:1] if value]
    if len(tested) < len(when):
        raise InputError("a field under `when` has no value")
    label = configured_label(rule.label, separator, categories)
    name = rule.name or " ".join(filter(None, [words[0] if words else rule.pattern, *tested]))[:200]
    return structs.replace(rule, label=label, words=words, name=name, when=when)


def configured_label(name: str, separator: str, categories: Sequence[str]) -> str:
    """The clean form of a label that a rule or a description names. Raises InputError."""
    label = clean_label(name, separator)
    if any(discovered_name(node, separator) for node in lineage(label, separator)):
        raise InputError(f"label {label!r} is reserved for a discovered category")
    if categories and label not in categories:
        raise InputError(f"label {label!r} is not in model.categories")
    return label
