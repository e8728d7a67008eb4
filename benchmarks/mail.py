"""What the layout of a mail costs, when a query of banking77 is the sender's own words."""

import random
import statistics
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from benchmarks.support.corpora import Data, header, main, percent, row, taught, texts
from knnstream import Classifier
from knnstream.events import Learn

# In each, {own} is the query and {other} a query of another category.
_TUNED_ON = {
    "forwarded by Outlook": (
        "FYI\n\nFrom: A <a@example.com>\nSent: 5 May 2025\nTo: Help\nSubject: Question\n\n{own}"
    ),
    "forwarded by Outlook, with a request": (
        "Can you take this one, please?\n\nThanks,\nB\n\n________________________________\n"
        "From: A <a@example.com>\nSent: Monday, May 5, 2025 10:02 AM\nTo: Help\nSubject:\n\n{own}"
    ),
    "forwarded by Outlook, with a note": (
        "Wrong mailbox, I think this is yours.\n\nFrom: A\nSent: Monday\nSubject: Hello\n\n{own}"
    ),
    "forwarded by Gmail, below a signature": (
        "Please see below.\n\nRegards,\nB\n\n---------- Forwarded message ---------\n"
        "From: A <a@example.com>\nDate: Mon, 5 May 2025 at 10:02\nSubject: Help\n\nHi,\n{own}"
    ),
    "inline, below a signature": (
        "Answers below.\n\nThanks,\nA\n\nOn 5 May 2025, Help wrote:\n> {other}\n\n{own}"
    ),
    "after thanks": "That worked. Thanks!\nHowever,\n{own}",
    "below a line of dashes": "Name: A\n--\n{own}",
    "above a signature that advertises": "{own}\n\n-- \nA\n{other}",
    "above a quote, wrapped header": (
        "{own}\n\nOn 5 May 2025, Help\n<h@example.com>\nwrote:\n> {other}"
    ),
    "above a quote, Danish Outlook": (
        "{own}\n\nFra: Help <h@example.com>\nSendt: 5. maj 2025\nEmne: Sag\n\n{other}"
    ),
    "above a quote, AOL": "{own}\n\nIn a message dated 5/5/2025, h@example.com writes:\n{other}",
}
# Written once the code was done. The last two failed then, and the code was changed for them.
_HELD_OUT = {
    "forwarded by German Thunderbird": (
        "Zur Kenntnis.\n\n-------- Weitergeleitete Nachricht --------\nBetreff: Anfrage\n"
        "Datum: Mon, 5 May 2025 10:02:11 +0200\nVon: A <a@example.com>\nAn: b@example.com\n\n{own}"
    ),
    "forwarded by Apple Mail": (
        "Sent from my iPad\n\nBegin forwarded message:\n\n> From: A <a@example.com>\n"
        "> Date: 5 May 2025 at 10:02:11 BST\n> To: b@example.com\n> Subject: Query\n>\n> {own}"
    ),
    "forwarded by QQ Mail": (
        "请协助处理，谢谢。\n\n------------------ 原始邮件 ------------------\n"
        '发件人: "A" <a@example.com>\n发送时间: 2025年5月5日 10:02\n主题: 咨询\n\n{own}'
    ),
    "forwarded by Outlook, with a long note": (
        "Hi team,\n\nThis came to my inbox this morning, could one of you get back to them?\n\n"
        "Best,\nB\n\n-----Original Message-----\nFrom: A [mailto:a@example.com]\n"
        "Sent: 05 May 2025 10:02\nTo: B\nSubject: Enquiry\n\nDear Sir or Madam,\n\n{own}\n\nA"
    ),
    "inline, between two quotes": (
        "Le 5 mai 2025 à 10:02, Help <h@example.com> a écrit :\n> Hello,\n> {other}\n\n{own}\n\n"
        "> Kind regards,\n> Help\n\nMerci,\nA"
    ),
    "after thanks, in a new paragraph": (
        "Hello,\n\nThank you for the quick reply.\n\n{own}\n\nBest wishes,\nA"
    ),
    "as a postscript": "All sorted now.\n\nCheers,\nA\n\nPS: {own}",
    "above a quote, Gmail's HTML": (
        '<div dir="ltr">{own}</div><br><div class="gmail_quote"><div class="gmail_attr">On Mon, '
        'May 5, 2025 at 10:02 AM Help &lt;<a href="mailto:h@example.com">h@example.com</a>&gt; '
        'wrote:<br></div><blockquote class="gmail_quote"><div>{other}</div></blockquote></div>'
    ),
    "above a quote, Spanish Outlook": (
        "{own}\n\nSaludos,\nA\n\nDe: Help <h@example.com>\nEnviado el: lunes, 5 de mayo de 2025 "
        "10:02\nPara: A\nAsunto: RE: Consulta\n\n{other}"
    ),
    "above a quote, Japanese Gmail": (
        "{own}\n\n2025年5月5日(月) 10:02 Help <h@example.com>:\n\n> {other}"
    ),
    "above a quote, Russian Yandex": (
        '{own}\n\n05.05.2025, 10:02, "Help" <h@example.com>:\n{other}\n\n-- \nHelp'
    ),
    "above a quote, Dutch iPhone": (
        "{own}\n\nVerstuurd vanaf mijn iPhone\n\n> Op 5 mei 2025 om 10:02 heeft Help "
        "<h@example.com> het volgende geschreven:\n> \n> {other}"
    ),
    "above a quote, a help desk's marker": (
        "{own}\n\n##- Please type your reply above this line -##\n\nHelp, May 5, 2025, 10:02 UTC"
        "\n\n{other}"
    ),
}


def tuned_on(data: Data) -> None:
    """The percentage of right labels, in the layouts with which the code was written"""
    _table(data, _TUNED_ON)


def held_out(data: Data) -> None:
    """The same in layouts that were written afterwards"""
    _table(data, _HELD_OUT)


def taught_as_mail(data: Data) -> None:
    """The percentage of right labels if the examples are mails, each in any of the layouts"""
    train, test = data.split("banking77")
    layouts = [*_TUNED_ON.values(), *_HELD_OUT.values()]
    header("examples", "plain queries", "mails")
    for name, examples in (("plain queries", train), ("mails", _as_mail(train, layouts))):
        classifier = taught(examples)
        row(name, _given(classifier, test), _given(classifier, _as_mail(test, layouts)))


def _table(data: Data, layouts: Mapping[str, str]) -> None:
    train, test = data.split("banking77")
    classifier = taught(train)
    plain, costs = _given(classifier, test), []
    header("layout", "right", "cost")
    row("the query alone", plain, "")
    for name, layout in layouts.items():
        right = _given(classifier, _as_mail(test, [layout]))
        costs.append(plain - right)
        row(name, right, costs[-1])
    row("mean", "", statistics.mean(costs))


def _as_mail(rows: Sequence[Learn], layouts: Sequence[str]) -> list[Learn]:
    generator, mails = random.Random(0), []
    for each in rows:
        while (other := generator.choice(rows)).labels == each.labels:
            pass
        own, quoted = (" ".join(query.text.split()) for query in (each, other))
        mails.append(replace(each, text=generator.choice(layouts).format(own=own, other=quoted)))
    return mails


def _given(classifier: Classifier, rows: Sequence[Learn]) -> float:
    results = classifier.tag_many(texts(rows))
    return percent([each.label in row.labels for each, row in zip(results, rows, strict=True)])


if __name__ == "__main__":
    main(__doc__, [tuned_on, held_out, taught_as_mail])
