"""The model's settings: the `model` section of the config. They are stored with the model."""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike, fspath
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import msgspec
from msgspec import Meta, Struct, inspect

from knnstream.errors import InputError, SettingsError
from knnstream.labels import clean_label
from knnstream.limits import MAX_CATEGORIES, MAX_QUESTIONS
from knnstream.settings.rules import Rule, checked_rules, configured_label

Share = Annotated[float, Meta(ge=0, le=1)]
Count = Annotated[int, Meta(ge=1, le=2**63 - 1)]  # A snapshot holds no larger integer.

_QUESTION_NAME = re.compile(r"[\w-]{1,50}")
_FIELD_PATH = re.compile(r"(?:[^:*,\u2063]|\[\*\]){1,100}")
_TAKEN_NAMES = {"id", "title", "text", "label", "labels", "forget", "as_written"}
_TAKEN_NAMES |= {"labelled_by", "label_source", "labelled_at", "label_check"}

# A word, which may hold spaces, then its count and its part of speech. Both are optional.
_ENTRY = re.compile(r"(?P<word>.+?)(?: (?P<count>\d+)(?: [A-Za-z]+)?| [a-z]+)?")
# A space beside a Chinese character means a second word or a remark.
_NOT_IN_A_WORD = re.compile(r'[,，、;；"\x00-\x1f\x7f]|[\u4e00-\u9fff] | [\u4e00-\u9fff]')


class IndexSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """How neighbours are found."""

    engine: Literal["cluster", "exact"] = "cluster"
    neighbors: Annotated[int, Meta(ge=1, le=200)] = 30
    centre_threshold: Share = 0.3
    member_threshold: Share = 0.1
    max_cluster_size: Annotated[int, Meta(ge=1, le=256)] = 8
    clusters_opened: Annotated[int, Meta(ge=1, le=200)] = 24
    postings_budget: Annotated[int, Meta(ge=1, le=1_000_000)] = 1000


class DiscoverySettings(Struct, frozen=True, forbid_unknown_fields=True):
    """How novel texts become categories. Ages are counted in novel texts, not in time."""

    mode: Literal["auto", "suggest", "off"] = "auto"
    threshold: Share = 0.15
    min_size: Annotated[int, Meta(ge=2, le=50)] = 8
    min_cohesion: Share = 0.18
    max_clusters: Count = 2000
    max_categories: Count = 300
    expire_after: Count = 10_000
    retire_after: Count = 100_000


class QuestionSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """The keys that each question has for itself. All questions share the others."""

    min_confidence: Share = 0.3
    margin: Share = 0.06
    multi_label: bool = False
    closed: bool = False
    rules: tuple[Rule, ...] = ()
    categories: tuple[str, ...] = ()
    descriptions: dict[str, Annotated[str, Meta(max_length=2000)] | None] = {}
    max_examples: Count | None = None

    def checked(self, separator: str) -> Self:
        """The same with clean labels. Raises SettingsError."""
        try:
            listed = tuple(clean_label(name, separator) for name in self.categories)
        except InputError as error:
            raise SettingsError(f"model.categories: {error}") from None
        described = checked_descriptions(self.descriptions, separator, listed)
        rules = checked_rules(self.rules, separator, listed)
        return msgspec.structs.replace(self, categories=listed, descriptions=described, rules=rules)


class ModelSettings(QuestionSettings, frozen=True):
    questions: Annotated[dict[str, QuestionSettings], Meta(max_length=MAX_QUESTIONS)] = {}
    vector_weight: Annotated[float, Meta(ge=0, le=10)] = 1.0
    separator: Annotated[str, Meta(min_length=1, max_length=8)] = "/"
    encoder: Annotated[str, Meta(min_length=1)] | None = None
    encoder_prompt: Annotated[str, Meta(max_length=2000)] | None = None
    segmenter: Literal["rjieba", "jieba"] = "rjieba"
    user_words: tuple[str, ...] = ()
    fields: tuple[str, ...] = ()
    title_weight: Annotated[int, Meta(ge=1, le=100)] = 3
    index: IndexSettings = IndexSettings()
    discovery: DiscoverySettings = DiscoverySettings()

    def of(self, question: str) -> Self:
        """The settings of one question's model. Only the first discovers categories."""
        if not question:
            return self
        if question not in self.questions:
            known = ", ".join(self.questions) or "none"
            problem = f"there is no question {question!r}: model.questions has {known}"
            raise InputError(problem, "no_question", question=question)
        own = msgspec.structs.asdict(self.questions[question])
        own["max_examples"] = own["max_examples"] or self.max_examples
        return msgspec.structs.replace(
            self, **own, questions={}, discovery=DiscoverySettings("off")
        )

    def updated(self, changes: Mapping[str, Any]) -> Self:
        """Return these settings with `changes` checked and laid over them.

        The key `user_dictionary` names a file whose words are added to `user_words`.

        >>> ModelSettings().updated({"discovery": {"mode": "off"}}).discovery.mode
        'off'
        """
        values = msgspec.to_builtins(self)
        for key, value in _plain(changes).items():
            nested = isinstance(value, dict) and isinstance(getattr(self, key, None), Struct)
            values[key] = {**values[key], **value} if nested else value
        dictionary = values.pop("user_dictionary", None)
        if not isinstance(dictionary, str | PathLike | None):
            raise SettingsError("model.user_dictionary: expected the path of one file")
        if isinstance(questions := values["questions"], dict):
            values["questions"] = {name: _question(name, keys) for name, keys in questions.items()}
        try:
            settings = msgspec.convert(values, type(self), strict=False)
        except msgspec.ValidationError as error:
            raise settings_error(error, {"model": type(self)}, "model") from None
        if dictionary:
            listed = settings.user_words if "user_words" in changes else ()
            words = (*listed, *read_words(Path(dictionary)))
            settings = msgspec.structs.replace(settings, user_words=words)
        for name, question in settings.questions.items():
            with _named(name):
                settings.questions[name] = question.checked(settings.separator)
        _check_fields(settings)
        return settings.checked(settings.separator)


def _question(name: str, keys: Any) -> QuestionSettings:
    """A question's name is also that of a field of messages, and of a column of exports."""
    if not _QUESTION_NAME.fullmatch(name) or name.casefold() in _TAKEN_NAMES:
        raise SettingsError(
            f"model.questions: {name!r} cannot name a question: use up to 50 letters, digits, "
            "_ and -, and no name that a message has for another field"
        )
    keys = msgspec.to_builtins(keys) if isinstance(keys, Struct) else keys
    with _named(name):
        for key in _SHARED_KEYS.intersection(keys if isinstance(keys, dict) else ()):
            raise SettingsError(f"model.{key}: all questions share this key: put it under `model`")
        try:
            return msgspec.convert({} if keys is None else keys, QuestionSettings, strict=False)
        except msgspec.ValidationError as error:
            raise settings_error(error, {"model": QuestionSettings}, "model") from None


@contextmanager
def _named(question: str) -> Iterator[None]:
    """Let an error about a key say which question's it is."""
    try:
        yield
    except SettingsError as error:
        named = re.sub(r"(^|(?<= ))model(?=[.:])", f"model.questions.{question}", str(error))
        raise SettingsError(named) from None


_SHARED_KEYS = {*ModelSettings.__struct_fields__} - {*QuestionSettings.__struct_fields__}


def _check_fields(settings: ModelSettings) -> None:
    for name in settings.fields:
        if (
            name in settings.questions
            or name.casefold() in _TAKEN_NAMES
            or not _FIELD_PATH.fullmatch(name)
        ):
            raise SettingsError(f"model.fields: {name!r} is no path of a field beside the text")
    for rule in (x for each in (settings, *settings.questions.values()) for x in each.rules):
        for name in sorted(rule.when.keys() - {*settings.fields}):
            raise SettingsError(f"model.fields: list {name!r}, which a rule tests")


def _plain(value: Any) -> Any:
    """Turn paths, and the numpy values that a search over settings yields, into plain ones."""
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, PathLike):
        return fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value


def checked_descriptions(
    descriptions: Mapping[str, str | None], separator: str, categories: Sequence[str]
) -> dict[str, str | None]:
    """Each description under its clean label. It is empty where the name alone was given."""
    checked: dict[str, str | None] = {}
    try:
        if len(descriptions) > MAX_CATEGORIES:
            raise InputError(f"at most {MAX_CATEGORIES:,} categories are allowed")
        for name, description in descriptions.items():
            label = configured_label(name, separator, categories)
            if label in checked:
                raise InputError(f"label {label!r} is described twice")
            checked[label] = (description or "").strip()
    except InputError as error:
        raise SettingsError(f"model.descriptions: {error}") from None
    return checked


def read_words(path: Path) -> list[str]:
    """A count of 0 marks a line that is no word. Other counts, and the tags, are ignored."""
    try:
        lines = path.expanduser().read_text(encoding="utf-8-sig").splitlines()
    except OSError as error:
        raise SettingsError(f"model.user_dictionary: {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise SettingsError(f"model.user_dictionary: {path} is not UTF-8") from None
    words = []
    for number, line in enumerate(lines, 1):
        entry = _ENTRY.fullmatch(" ".join(line.split()))
        if entry is None or line.startswith("# ") or entry["count"] == "0":
            continue
        if stray := _NOT_IN_A_WORD.search(entry["word"]):
            raise SettingsError(
                f"model.user_dictionary: {path}, line {number}: a word cannot hold {stray[0]!r}; "
                "write one word a line, with a space before its count"
            )
        words.append(entry["word"])
    return words


def settings_error(
    error: msgspec.ValidationError, schema: dict[str, type], section: str = ""
) -> SettingsError:
    """`schema` maps each section's dotted name to its struct; the error arose in `section`."""
    problem, _, place = str(error).partition(" - at `$")
    key = (section + place.rstrip("`")).lstrip(".")
    known = {
        name: kind
        for path, struct in schema.items()
        for name, kind in _keys(inspect.type_info(struct), path)
    }
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        key = f"{key}.{unknown[1]}".lstrip(".")
        return SettingsError(f"{key}: unknown key{_suggestion(key, list(known))}")
    match known.get(key):
        case (
            inspect.LiteralType(values=choices)
            | inspect.UnionType(types=(inspect.LiteralType(values=choices), inspect.NoneType()))
        ):
            problem += f"; the choices are {', '.join(map(str, choices))}"
        case inspect.BoolType():
            problem += "; write true or false"
        case inspect.FloatType() if "got `str`" in problem:
            problem += "; write a bare number such as 0.5"
        case inspect.StructType():
            problem += "; write each of its keys on an indented line, as `key: value`"
        case inspect.VarTupleType():
            problem += "; write a list such as [a, b]"
    return SettingsError(f"{key or 'config'}: {problem}")


def _keys(kind: inspect.Type, path: str) -> Iterator[tuple[str, inspect.Type]]:
    if path:
        yield path, kind
    if isinstance(kind, inspect.StructType):
        for field in kind.fields:
            yield from _keys(field.type, f"{path}.{field.name}".lstrip("."))


def _suggestion(key: str, known: list[str]) -> str:
    if key in known:
        return "; write each part of a dotted key on a line of its own, indented below the last"
    name = key.rpartition(".")[2]
    misplaced = [each for each in known if each.endswith(f".{name}") or each == name]
    close = difflib.get_close_matches(key.lower(), misplaced or known, 1, 0 if misplaced else 0.8)
    return f"; did you mean {close[0]}?" if close else ""
