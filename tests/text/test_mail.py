"""A wrong guess about a mail's layout, a link or a code must not decide the answer."""

import pytest

from knnstream import Classifier

TAUGHT = {
    "refund": ["I want a refund", "refund my money please", "I was charged twice, a double charge"],
    "login": ["I cannot log in", "my account is locked", "the login page rejected my password"],
    "invoice": ["send me an invoice", "I need a VAT invoice", "my tax number is not on the bill"],
    "thanks": ["That worked, thank you", "Thanks a lot!", "great, thanks for the help"],
}
REQUEST, PROMISE = "Please refund the double charge.", "We will refund the double charge."
HEADERS = "From: A <a@example.com>\nSent: 5 May 2025\nSubject: Help\n\n"


def taught(layout="%s"):
    classifier = Classifier()
    for label, texts in TAUGHT.items():
        classifier.learn_many([layout % text for text in texts], [label] * len(texts))
    return classifier


@pytest.fixture(scope="module")
def classifier():
    return taught()


@pytest.mark.parametrize(
    "before",
    [
        "FYI\n\n" + HEADERS,
        "Wrong mailbox, sorry.\n\n" + HEADERS,
        "Zur Info\n\nVon: A <a@example.com>\nGesendet: 5. Mai 2025\nBetreff: Hilfe\n\n",
        "FYI\n\nRegards,\nB\n\n---------- Forwarded message ---------\n"
        "From: A <a@example.com>\nSubject: Help\n\n",
        "FYI\n\n-- \nB\n\nBegin forwarded message:\n\n"
        "> From: A <a@example.com>\n> Subject: Hi\n>\n> ",
        "Answers below.\n\nThanks,\nA\n\nOn 5 May 2025, Help wrote:\n> What is wrong?\n\n",
        "That worked. Thanks!\nHowever,\n",
        "That worked.\n\nThanks,\nA\n\nP.S. ",
        'Second try. On May 3, your agent wrote: "soon". ',
        "Second try. On May 3, 2025, your agent wrote: soon. ",
        "Name: A\n--\n",
        "Name: A\nEmail: a@example.com\nMessage: ",
        "Email: a@example.com\nDate: 5 May 2025\nMessage: ",
    ],
)
def test_the_request_is_found_below_what_looks_like_an_ending(classifier, before):
    assert classifier.tag_one(before + REQUEST).label == "refund"


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("Since the 2024 update I get this:\n> Account locked", "login"),
        ("This came up\n> Account locked", "login"),
        ("I need the following.\n\nVAT Invoice\nTax Number", "invoice"),
        (
            "Second try. This message appears on the login page: confidential area, "
            "password rejected.",
            "login",
        ),
        (
            "Odd. This message is confidential, says the login page: password rejected",
            "login",
        ),
    ],
)
def test_what_looks_like_a_quote_or_a_footer_can_decide(classifier, text, label):
    assert classifier.tag_one(text).label == label


def test_a_greeting_alone_is_read_rather_than_the_footer_below_it():
    classifier = taught()
    classifier.learn_one("Hello", "greeting")
    text = "Hello\n\nSent from my iPhone\n\nOn 5 May 2025, Help wrote:\n> " + PROMISE
    assert classifier.tag_one(text).label == "greeting"


ENDINGS = [
    "\n\n-- \nA\nWe refund any order. Ask for a refund.",
    "\n\nRegards,\nA\nWe refund any order. Ask for a refund.",
    "\n\nFra: Help <h@example.com>\nSendt: 5. maj 2025\nEmne: Sag\n\n" + PROMISE,
    "\n\nIn a message dated 5/5/2025, h@example.com writes:\n" + PROMISE,
    "\n\nOn 5 May 2025, Help\n<h@example.com>\nwrote:\n> " + PROMISE,
    "\n\nAm 05.05.2025 um 10:02 schrieb Help <\nh@example.com>:\n\n> " + PROMISE,
    "\n\n2025년 5월 5일 (월) 오전 10:02, Help <h@example.com>님이 작성:\n\n" + PROMISE,
]


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_quote_or_a_signature_does_not_outweigh_the_message(classifier, ending):
    assert classifier.tag_one("I cannot log in." + ending).label == "login"


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_message_on_a_new_subject_does_not_get_the_label_of_its_quote(classifier, ending):
    text = "Yesterday another parcel arrived soaking wet, cardboard torn, glasses shattered."
    assert classifier.tag_one(text + ending).reason == "novel"


@pytest.mark.parametrize("note", ["FYI", "Wrong mailbox, sorry."])
def test_forwarded_mails_teach_what_they_forward(note):
    layout = f"{note}\n\n{HEADERS}%s"
    texts = [REQUEST, "my password is rejected", "where is my VAT invoice"]
    results = taught(layout).tag_many(texts + [layout % text for text in texts])
    assert [each.label for each in results] == ["refund", "login", "invoice"] * 2


@pytest.mark.parametrize(
    "layout",
    [
        "sign-in shows AADSTS%s",
        "%s 股票怎么样",
        "sign-in fails, see https://example.com/%s",
        '<a href="https://%s.example">sign-in fails</a>',
        "sign-in fails\n-- \nRoom a%s",
        "sign-in fails\n> line %s",
    ],
)
def test_texts_that_differ_in_any_part_are_not_copies(layout):
    classifier, texts = taught(), [layout % code for code in ("500113", "700016")]
    classifier.learn_many(texts, ["first", "second"])
    assert [each.label for each in classifier.tag_many(texts)] == ["first", "second"]


@pytest.mark.parametrize("footer", ["", "\nRegards,\nTest User\nAcme Ltd"])
def test_a_code_that_recurs_decides_variants_of_a_text(footer):
    classifier, codes = taught(), ["AADSTS500113", "AADSTS700016"]
    text = "Since this morning the portal of our branch office shows %s to everyone who signs in"
    classifier.learn_many([text % code + footer for code in codes], codes)
    classifier.observe_many([f"{text % codes[0]} in room {number}{footer}" for number in range(9)])
    for variant in (f"{text} here{footer}", "the portal shows %s"):
        assert [classifier.tag_one(variant % code).label for code in codes] == codes
    assert codes[0].lower() in classifier.tag_one(text % codes[0], explain=True).terms


def test_the_host_of_a_link_is_learned():
    classifier = Classifier()
    classifier.learn_one("nice post https://casino.example/a", "spam")
    classifier.learn_one("nice post https://docs.example.org/b", "ok")
    links = ["https://casino.example/c", "www.vip.casino.example", "http://docs.example.org"]
    results = classifier.tag_many([f"nice post {link}" for link in links])
    assert [each.label for each in results] == ["spam", "spam", "ok"]


def test_having_a_link_is_learned():
    classifier = Classifier()
    for number, text in enumerate(["nice post", "great read", "love this", "well said"]):
        classifier.learn_many([f"{text} https://s{number}.example/a", text], ["spam", "ok"])
    results = classifier.tag_many(["nice read https://new.example/z", "nice read"])
    assert [each.candidates[0].label for each in results] == ["spam", "ok"]


@pytest.mark.parametrize("ending", ["Order #48213377", "https://example.com/h/sefund"])
def test_a_number_or_a_link_that_never_recurs_changes_no_answer(classifier, ending):
    plain, longer = classifier.tag_many(["refund it now", f"refund it now. {ending}"])
    assert longer.candidates == plain.candidates


def test_a_correction_reaches_the_same_text_with_another_order_number():
    classifier = taught()
    texts = [f"where is my parcel? Order #{48213300 + number}" for number in range(21)]
    classifier.learn_many(texts[:-1], ["old"] * 19 + ["new"])
    assert classifier.tag_one(texts[-1]).label == "new"


@pytest.mark.parametrize(
    ("login", "other", "tagged"),
    [
        ("비밀번호를 잊었어요", "환불해 주세요", "비밀번호가 틀려요"),
        ("パスワードを忘れました", "返金してください", "パスワードが違います"),
        ("ログインできません", "返金してください", "ログインがエラーになる"),
        ("şifremi unuttum", "paramı iade edin", "şifrem yanlış"),
        ("salasanani unohtui", "haluan rahani takaisin", "salasanassa virhe"),
    ],
)
def test_a_word_is_known_with_another_particle_or_ending(login, other, tagged):
    classifier = Classifier()
    classifier.learn_many([login, other], ["login", "refund"])
    assert classifier.tag_one(tagged).label == "login"
