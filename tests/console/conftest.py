"""One Chromium for all the console's tests, and a server of its own for each."""

import random
import shutil
from contextlib import ExitStack, suppress
from itertools import chain
from string import ascii_lowercase

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import Error, expect, sync_playwright

from knnstream_daemon.config.loader import load_config
from knnstream_daemon.operations.opening import read_state
from knnstream_daemon.web.server import teach_part_of_sample
from tests.conftest import needing_programs
from tests.servers.process import PATIENCE, find_program
from tests.servers.web import served
from tests.web.calls import send

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
WRONG = {"wrong-1": "退款什么时候能退款到账", "wrong-2": "优惠券怎么用不了优惠券"}
expect.set_options(timeout=PATIENCE * 1000 / 6)


class Console:
    """A running server, and the browser windows on it."""

    def __init__(self, browser, on_exit, state, **options):
        self.script_errors = []
        self._browser, self._on_exit, self._state = browser, on_exit, state
        self._serving = on_exit.enter_context(ExitStack())
        self._options = options
        self.server = self._serving.enter_context(served(state, **options))

    def restart(self):
        """At the same address. The windows stay as they are."""
        options = self._options | {"serve__port": self.server.api.base_url.port, "to_review": ()}
        self._serving.close()
        self.server = self._serving.enter_context(served(self._state, **options))

    def open(self, path="/", logged_in=True, **options):
        """Each window is another person's. The options are those of a Playwright context."""
        context = self._browser.new_context(base_url=self.server.url, **options)
        self._on_exit.callback(context.close)
        if logged_in:
            context.request.post("/login", form={"token": self.server.token}, max_redirects=0)
        return self.open_tab(context, path)

    def open_tab(self, context, path):
        page = context.new_page()
        _look_before_typing(page)
        page.on("pageerror", self.script_errors.append)
        page.on("console", self._note_policy_breach)
        page.goto(path)
        return page

    def stored(self):
        """The model that any other process would load now."""
        return read_state(self.server.services.config.state).model

    def _note_policy_breach(self, message):
        # Playwright's own scripts may call `eval`. One of ours would fail as a page error.
        if "Content Security Policy" in message.text and "unsafe-eval" not in message.text:
            self.script_errors.append(message.text)


def _look_before_typing(page):
    """As a person does: the console takes no key just after the screen has changed.

    `keyboard.down` does not wait.
    """

    def patient(action):
        return lambda *args, **options: (settled(page), action(*args, **options))

    keyboard = page.keyboard
    keyboard.press, keyboard.type = patient(keyboard.press), patient(keyboard.type)


def settled(page):
    """Wait for the answer, and skip the half second in which the page then takes no press."""
    with suppress(Error):  # A link was followed meanwhile.
        page.evaluate(
            """async () => {
                while (document.querySelector("main[aria-busy]")) {
                    await new Promise((done) => setTimeout(done, 10));
                }
                delete document.documentElement.dataset.settling;
            }"""
        )
    page.wait_for_load_state()


# While Playwright runs, it keeps an event loop in this thread, which other tests must not meet.
@pytest.fixture(scope="package")
def browser():
    with needing_programs():
        # The whole browser also draws each window's frame, which triples its work.
        shell = shutil.which("chromium-headless-shell")
        chromium = shell or find_program("chromium", "run `make tools`, or install Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture(scope="package")
def sample_state(tmp_path_factory):
    """The file, and the messages that wait for review."""
    path = tmp_path_factory.mktemp("sample") / "sample.db"
    return path, teach_part_of_sample(load_config(state=str(path)))


@pytest.fixture
def start_console(browser, tmp_path):
    consoles = []
    with ExitStack() as on_exit:

        def start(state=tmp_path / "state.db", to_review=(), **settings):
            consoles.append(Console(browser, on_exit, state, to_review=to_review, **settings))
            return consoles[-1]

        yield start
    assert not [error for each in consoles for error in each.script_errors]


@pytest.fixture
def console(start_console, sample_state, tmp_path):
    """On the bundled sample."""
    path, to_review = sample_state
    return start_console(shutil.copy(path, tmp_path), to_review)


@pytest.fixture(scope="package")
def busy_state(sample_state, tmp_path_factory):
    """The sample, with a subject that is both rising and discovered, and with two wrong labels."""
    path = shutil.copy(sample_state[0], tmp_path_factory.mktemp("busy"))
    with served(path) as server:
        storm = chain.from_iterable(zip(on_the_storm("a", 60), chatter("b", 60), strict=True))
        wrong = [{"id": id, "text": text, "label": "物流/延误"} for id, text in WRONG.items()]
        send(
            server.api,
            [*(each | {"labelled_by": "trainee"} for each in wrong), *chatter("c", 1500), *storm],
        )
    return path


@pytest.fixture
def busy_console(start_console, busy_state, tmp_path):
    return start_console(shutil.copy(busy_state, tmp_path))


def chatter(name, count):
    """Messages about nothing, which form no category."""
    pick = random.Random(name)
    words = (
        map("".join, (pick.sample(ascii_lowercase, 6) for _ in range(4))) for _ in range(count)
    )
    return [{"id": f"{name}{n}", "text": " ".join(each)} for n, each in enumerate(words)]


def on_the_storm(name, count):
    subject = "typhoon warning harbour ferry gale closed"
    return [each | {"text": f"{subject} {each['text']}"} for each in chatter(name, count)]


def notice(page):
    return expect(page.locator("#notices"))


def press(page, name):
    settled(getattr(page, "page", page))
    page.get_by_role("button", name=name).click()


def upload(page, name, content):
    content = content.encode() if isinstance(content, str) else content
    page.get_by_label("File").set_input_files({"name": name, "mimeType": "", "buffer": content})
    press(page, "Preview")
    expect(page.locator("h1")).to_have_text(name)


def check_page(page):
    """It passes axe, and fits the width of its window."""
    page.wait_for_load_state()
    results = Axe().run(page)
    assert not results.violations_count, f"{page.url}\n{results.generate_report()}"
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), page.url
