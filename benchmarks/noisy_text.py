"""What links, numbers, markup, greetings and signatures cost a model that was taught clean text."""

import random
from collections.abc import Callable, Sequence

from benchmarks.support.corpora import Data, header, main, percent, row, taught, texts
from knnstream import Classifier
from knnstream.events import Learn

_UNLABELLED = 2000
_FOOTER = (
    "Northwind Trading Ltd is registered in England and Wales. This message and its attachments "
    "are confidential. If it reached you by mistake, please delete it."
)
# In each, {text} is the query, {number} a new long number and {name} a made-up name.
_IDENTIFIERS = {
    "a link": "{text} https://help.example.com/tickets/{number}?utm_source=mail",
    "an order number": "{text} Order #{number}",
    "an order number, first": "Ref ORD-{number}: {text}",
    "an HTML wrapper": '<html><body><div class="mail"><p>{text}&nbsp;</p><br></div></body></html>',
    "a quoted reply": "{text}\n\nOn 5 May 2025, Support wrote:\n> Your top-up has been reverted.",
}
_LETTERS = {
    "a letter": "Dear support team,\n\n{text}\n\nKind regards,\n{name}\nSent from my iPhone",
    "on one line": "Hi there, {text} Thanks in advance, {name}",
    "with a company's footer": "Hello,\n{text}\nMany thanks,\n{name}\nAccounts Payable\n" + _FOOTER,
    "a footer and no sign-off": "Good morning,\n{text}\n\n" + _FOOTER,
    "unusual wording": "Good people of the bank, a quick one. {text} Stay brilliant! {name}",
}


def identifiers_and_markup(data: Data) -> None:
    """banking77 taught clean: the percentage of right labels with this on each query"""
    train, test = data.split("banking77")
    classifier = taught(train)
    header("each query has", "right")
    row("nothing", _given(classifier, texts(test), test))
    for name, template in _IDENTIFIERS.items():
        row(name, _given(classifier, _wrapper(template)(test), test))
    for name, invisible in (("soft hyphens", "\xad"), ("zero-width spaces", "\u200b")):
        row(name, _given(classifier, [invisible.join(text) for text in texts(test)], test))


def greetings_and_signatures(data: Data) -> None:
    """The same with an unseen greeting and signature: at once, and after 2,000 such messages"""
    train, test = data.split("banking77")
    # The unlabelled messages are held out of training, as real traffic is.
    traffic = random.Random(0).sample(train, _UNLABELLED)
    held_out = {each.id for each in traffic}
    examples = [each for each in train if each.id not in held_out]
    header("wording", "at once", "after", "categories formed")
    for name, template in {"none": "{text}", **_LETTERS}.items():
        classifier, wrap = taught(examples), _wrapper(template)
        at_once = _given(classifier, wrap(test), test)
        classifier.observe_many(wrap(traffic))
        formed = sum(each.kind == "discovered" for each in classifier.categories())
        row(name, at_once, _given(classifier, wrap(test), test), formed)


def _wrapper(template: str) -> Callable[[Sequence[Learn]], list[str]]:
    generator = random.Random(1)

    def word() -> str:
        letters = (generator.choice(each) for each in ("bdklmnrst", "aeiou") * 3)
        return "".join(letters).capitalize()

    def wrap(text: str) -> str:
        number = generator.randrange(10**8, 10**9)
        return template.format(text=text, number=number, name=f"{word()} {word()}")

    return lambda rows: [wrap(each.text) for each in rows]


def _given(classifier: Classifier, queries: list[str], rows: Sequence[Learn]) -> float:
    results = classifier.tag_many(queries)
    return percent([each.label in row.labels for each, row in zip(results, rows, strict=True)])


if __name__ == "__main__":
    main(__doc__, [identifiers_and_markup, greetings_and_signatures])
