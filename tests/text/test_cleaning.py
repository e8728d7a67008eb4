import pytest

from knnstream import Classifier
from knnstream.limits import MAX_MESSAGE_BYTES, MAX_TEXT_CHARS
from knnstream.settings import ModelSettings
from knnstream.text import Analyzer
from knnstream.text.cleaning import clean

words = Analyzer(ModelSettings()).words

ENGLISH_PACKAGING = [
    '<html><head><title>Mail</title><style>p {color: red}</style></head><p class="a">%s</p></html>',
    "<!DOCTYPE html><!-- a > b --><DIV title='x'>%s&nbsp;<br/><img src=\"a>b.png\"></DIV>",
    "&lt;p&gt;%s&lt;/p&gt;",
    "&amp;lt;p&amp;gt;%s&amp;#8203;",
    "<style>" + "p {margin: 0} " * 3000 + "</style>%s",
    "<message><body><![CDATA[%s]]></body></message>",
    "[b]%s[/b] ![screenshot](https://example.com/a.png) [cid:image001.png@01D]",
    "\x1b[31m%s\x1b[0m",
    "%s https://example.com/help/cards?id=7&utm_source=mail#top",
    "www.example.com/a %s (see example.org/faq)",
    "%s Screenshot: HTTPS://EXAMPLE.COM/A.PNG",
    "%s <first.last+tag@mail.example.co.uk>",
    "%s Order #48213",
    "%s (order 4821337790)",
    "%s My order number is ORD-2025-482133.",
    "Order 48213377: Hi, %s",
    "[Ticket #48213377] %s",
    "%s Ref: 3f2b8c1e-9d4a-4f6b-8a2e-7c5d1e0f9b3a",
    "%s Tel: +44 (20) 7946 0958",
    "%s 4111 1111 1111 1111",
    "Hi, %s",
    "hello there! %s thanks",
    "Good morning Acme Support,\n\nI hope this message finds you well.\n\n%s",
    "Dear Sir or Madam, %s Yours faithfully, A. Customer",
    "Hi team, %s Thanks in advance, Test User",
    "Hello, %s Best regards, Test User | Head of Sales, Acme Ltd | +1 555 010 4477",
    "Hey guys - %s Cheers, Tester",
    "Acme Support,\r\n%s\r\n\r\nStay well,\r\nTest User",
    "%s\n\nThank you for your help.\n\nKind regards,\nTest User\nThis e-mail is confidential.",
    "%s\nThanks,\nTest User\nsenior buyer\nPlease consider the environment.",
    "%s\n-- \nwhatever one puts in a signature",
    "%s\n\n________\nTest User\nAcme Ltd",
    "%s - Test User",
    "RE: Fwd: @support hi, %s thanks, tester",
    "Hello, this is Test User from Acme. %s Thank you very much, best wishes, Test User",
    "%s https://example.org/wiki/Card_(bank)\nBR\nTest User",
    "Good people of the bank,\n\n%s Stay well and safe, Test User",
    "%s\n\nTest User\nHead of Sales | Acme Ltd",
    "%s This email and any files sent with it are confidential. Delete it if it is not yours.",
    "%s\n\nSent from my iPhone",
    "%s\n\nOn Mon, 5 May 2025 at 10:02, Support <help@example.com>\nwrote:\n> Your PIN is set.",
    "%s On 5 May 2025, Support wrote: Your PIN is set.",
    "On 5 May 2025, Support wrote:\n> Your PIN is set.\n>> Really.\n\n%s",
    "%s\n-----Original Message-----\nYour PIN is set.",
    "%s\n\nFrom: Support\nSent: Monday\nTo: Me\nSubject: PIN\n\nYour PIN is set.",
    "<div>%s</div><blockquote><p>Your PIN</p><blockquote>is</blockquote>set.</blockquote>",
    "---------- Forwarded message ---------\nFrom: A\nDate: Monday\nSubject:\nTo: B\n\n%s",
    "%s\n\n*From:* Support\n*Sent:* Monday\n*Subject:* PIN\n\nYour PIN is set.",
    "%s\n\nVon meinem iPhone gesendet",
    "%s\n\n##- Please type your reply above this line -##\n\nYour PIN is set.",
    "<@U024BE7LH> %s",
    "> %s",
]
CHINESE_PACKAGING = [
    "<p><span style='a:b'>%s</span></p>",
    "%s详情：https://example.cn/a?b=1",
    "http://t.cn/A6x9%s",
    "%s订单号：202505051234567",
    "订单号202505051234567，%s",
    "%s联系电话 138-0000-0000",
    "你好，%s",
    "您好%s谢谢亲",
    "回复：您好：\n\u3000\u3000%s\n\u3000\u3000顺祝商祺！\n王先生 | 产品经理",
    "亲，在吗？%s谢谢",
    "客服您好！%s麻烦了，谢谢！",
    "尊敬的客服团队：\n您好！\n%s\n此致\n敬礼\n王先生\n某某科技有限公司",
    "各位老師好：\n%s\n謝謝您的幫助！陳小姐",
    "%s\n祝好！\n小李\n本邮件含有保密信息，请勿转发。",
    "%s\n\n发自我的iPhone",
    "%s\n在 2025年5月5日 10:02，客服 <help@example.cn> 写道：\n密码已重置。",
    "%s\n------------------ 原始邮件 ------------------\n密码已重置。",
    "%s\n发件人：客服\n发送时间：5月5日\n主题：密码\n密码已重置。",
]


@pytest.mark.parametrize("packaging", ENGLISH_PACKAGING, ids=lambda each: each[:40])
def test_english_packaging_is_set_aside(packaging):
    message = "My new card has not arrived."
    assert words(packaging.replace("%s", message)) == words(message)


@pytest.mark.parametrize("packaging", CHINESE_PACKAGING)
def test_chinese_packaging_is_set_aside(packaging):
    message = "退款还没有到账。"
    assert words(packaging.replace("%s", message)) == words(message)


@pytest.mark.parametrize(
    "text",
    [
        "How do I centre a <div> in a List<String> if a<b and c>d?",
        "Q&notes for AT&T",
        "Hello Kitty lunch box",
        "Hi-Fi speakers",
        "Hello there!",
        "Thanks, that was helpful",
        "no, thanks",
        "It came. Thanks, but it is broken.",
        "It came.\nThanks\nThe PIN does not work though.",
        "Which plan is best",
        "it came. thanks for nothing",
        "This is wrong. Refund me",
        "Card declined,\nPlease help",
        "We moved. I live in Austin, Texas",
        "It broke.\n\nApple Watch",
        "My card is lost,\nplease block it",
        "Sent from my savings account",
        "On Monday I wrote to you",
        "From: London\nTo: Paris\nDate: 5 May",
        "Note\nFrom: London\nTo: Paris\nDate: 5 May 2025\nClass: first",
        "Card lost\nPlease,\nHelp Me",
        "Name: A\n--\nPlease refund the double charge.",
        "I need the following.\n\nVAT Invoice\nTax Number",
        "I need these:\n- Visa\n- Mastercard",
        "Steps\n---\nopen the app and log in",
        ">100 dollars are missing",
        "I paid 1,250.00 in 2024 for an RX-7750",
        "你好李焕英票房破亿",
        "质量不好，谢谢你们的态度让我失望",
        "收到了。谢谢，但是屏幕碎了",
        "Dear customer service is terrible, fix it",
        "Evening Dress: too small",
        "Refund request,\nOrder was damaged",
        "This is Spam. Remove it",
        "I hope this is not a scam and all is well. Is it?",
        "@Override does not compile",
        "My card was declined at Best Buy",
        "It came. Thanks. Still Broken",
        "it came. thanks, still broken",
        "No. Thanks.",
        "I got a mail. This email says it is confidential and wants my PIN",
        "Help. On Monday your agent wrote: refund approved. It never came",
        "Why does <!-- break the page?",
        "if x<y && y=z || z>w",
        "<?php echo 1; ?> prints nothing",
        '<error code="E42" message="disk full"/>',
        "尊敬的用户您的账户已冻结，请点击",
        "投诉商家：\n不发货",
        "这个老师好，推荐",
        "好的，谢谢",
        "货到了，谢谢，金额错",
        "货到了，谢谢，我要投诉你们公司",
        "验证码不是来自我的邮箱",
        "连一声谢谢",
    ],
)
def test_a_message_itself_stays(text):
    assert clean(text) == text


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("Is `<b>x</b>` bold?", "is b x b bold"),
        ("<p><code>&lt;script&gt;x&lt;/script&gt;</code> fails</p>", "script x script fails"),
        ("Yes.\n\nKind regards,\nTest User", "yes"),
        ("退款没到账谢谢", "退款 没到 账"),
        ("it isn´t", "it is not"),
        ("I get this:\n> disk quota exceeded", "i get this disk quota exceeded"),
        ("Name: A\nEmail: a@example.com\nSubject: PIN\nText: lost", "name a subject pin text lost"),
        ("From: a@example.com\nSubject: Hi\nMessage: PIN\nlost", "message pin lost"),
        ("+1", "+1"),
        ("-1", "-1"),
    ],
)
def test_what_is_read(text, read):
    assert words(text) == read.split()


def test_lines_sentences_and_postscripts_stay():
    letter = "Hi,\nIt is late. Why?\nOrder 48213377 is lost!\nRegards,\nTest User\nP.S. Call me."
    assert clean(letter) == "It is late. Why?\nOrder is lost!\nP.S. Call me."


@pytest.mark.parametrize(
    ("taught", "other"),
    [
        ("202505051234567", "202505051234568"),
        ("https://example.com/a", "<b@example.org>"),
        ("Hello there!", "<p></p>"),
    ],
)
def test_a_text_of_packaging_alone_matches_only_itself(taught, other):
    classifier = Classifier()
    classifier.learn_many([taught, "my card is lost"], ["odd", "card"])
    assert [each.label for each in classifier.tag_many([taught, other])] == ["odd", None]


def test_packaging_forms_no_category():
    classifier = Classifier()
    subjects = "apples bridges comets drums eagles fjords geysers harps igloos jetties kilns looms"
    letters = [
        f"<p>Dear support team,</p><p>{each}</p><p>Best regards,<br>Test User<br>Acme Ltd</p>"
        for each in subjects.split()
    ]
    assert len({result.cluster for result in classifier.observe_many(letters)}) == len(letters)


@pytest.mark.parametrize(
    "piece",
    [
        "<a ",
        '<a "',
        "<b>",
        "<!--",
        "[b=",
        "![",
        "&amp;",
        "a.",
        "a@",
        "1-",
        "1 ",
        "\n",
        "\n ",
        "On 1",
        "```a",
        "a:\n",
        "> ",
        "--",
        "On 2025 ",
        "Thanks,\n",
        "From: a@b.c\n",
        "FYI\nFrom: a@b.c\nSubject: x\n",
        "order 1234567 ",
        "> a\nHi, b\n",
    ],
)
def test_the_largest_text_of_one_repeated_piece_is_cleaned(piece):
    # A pattern that takes quadratic time would not get through these in a test run.
    text = piece * (MAX_MESSAGE_BYTES // 4 // len(piece)) + "</i> wrote:"
    assert len(clean(text)) <= MAX_TEXT_CHARS
