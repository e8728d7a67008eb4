"""Say the library's errors, which are written for the command line, in the console's words."""

import re

from knnstream.translation import Translator
from knnstream_daemon.web.problems import Problem

# A part of an error, and the phrase that is shown in its place. The first match wins.
PHRASES = {
    # Labels and categories
    "label is longer than {most} ": "A label may have up to {most} characters.",
    " has more than {most} levels": "A label may have up to {most} levels.",
    "label '{label}' has an empty level": "“{label}” has an empty level.",
    " holds a control character": "A label cannot hold a tab or a line break.",
    "labels holds more than {most} ": "An example may have up to {most} labels.",
    "an example needs from 1 to ": "Choose a label first.",
    " is past the {most} categories": "A model may have up to {most} categories.",
    "label '{label}' is reserved for": "“{label}” is kept for discovered categories.",
    "label '{label}' is not in model.categories": "“{label}” is not in the list of categories.",
    "there is no category '{label}'": "There is no category “{label}”.",
    "'{label}' exists already: merge": "“{label}” exists already. Merge into it instead.",
    " has no examples: take it out of the config": (
        "The config describes it, so messages get its label until it is taken out there."
    ),
    " cannot be moved into itself": "Choose another name than the one it has.",
    "every member was left out": "Tick at least one message.",
    " have been taught or forgotten": "These messages have been taught or forgotten meanwhile.",
    # Examples and review
    "text is blank, so": "The text is empty.",
    "there is no example with the id": "This example is gone. It may have been forgotten.",
    " is neither an example nor a recent": "This example is gone. It may have been forgotten.",
    " is no longer waiting for your label": "This message no longer waits for your label.",
    "there is nothing to undo": "There is nothing to undo.",
    "there is no import ": "This import can no longer be undone.",
    "the query is longer than {most} ": "A search may have up to {most} characters.",
    "needs the extra '{extra}'": "This needs the extra “{extra}”, which is not installed.",
    " has been dealt with by someone else": "Someone else has dealt with that message since.",
    "there is no rising topic ": "This topic is no longer listed.",
    # Requests and jobs
    "Not Found": "There is no such page.",
    "a request may have up to ": "That is too large.",
    "another site may not use": "Another site may not use the console.",
    "there is no job ": "This job is no longer kept.",
    "this export is not ready": "This export is no longer kept. Export again.",
    "the uploaded file is no longer kept": "The file is no longer kept. Upload it again.",
    # Files
    "there are no rows to learn": "No row has both a text and a label.",
    ", as hidden or without a text column": "Hidden sheets, and those without texts, are left out.",
    "name the file's encoding with": "The text is in another encoding. Try GBK or UTF-16.",
    "name the text's column with": "Choose the column that holds the text.",
    "name the text's field with": "There is no text in the chosen column.",
    " could each hold the label": "Choose the column that holds the label.",
    " could each be meant": "Choose a sheet.",
    "only hidden sheets have cells": "Choose a sheet.",
    " may be one label or several": (
        "A cell may hold one label or several. Say which, under More options."
    ),
    "'{cell}' may be a category or stand for no label": (
        "“{cell}” may be a category or stand for no label. Say which, under More options."
    ),
    " another text: keep the two apart": (
        "Its id belongs to another text. Put something before each id, under More options."
    ),
    " under {count} columns: remove a line": "The row does not have {count} cells.",
    "the row does not have the {count} cells": "The row does not have {count} cells.",
    "a quote is not closed": (
        "A quotation mark is not closed. If they are part of the text, say so under More options."
    ),
    "a text begins with a quote": (
        "Quotation marks may enclose a cell or be part of the text. Say which, under More options."
    ),
    ", or for a file's [a, b] pass": "Say what stands between several labels, under More options.",
    "an SQLite database": "This is a database. Save its table as CSV.",
    "row of totals: remove it": "This looks like a row of totals.",
    "'{column}' is empty but a level below": "“{column}” is empty, but a level below it is not.",
    " has lost digits, as a spreadsheet": "A spreadsheet has rounded this row's id.",
    "these are spans": "These labels mark parts of a text. Give labels for the whole text.",
    "not valid JSON": "This is not valid JSON.",
    " is cut off": "The file is cut off or damaged.",
    " is HTML or XML despite its name": "Open the file in a spreadsheet, and save it as .xlsx.",
}


def _pattern(part: str) -> re.Pattern[str]:
    return re.compile(re.sub(r"\\\{(\w+)\\\}", r"(?P<\1>[^']+?)", re.escape(part)))


_PATTERNS = [(_pattern(part), phrase) for part, phrase in PHRASES.items()]


def sentence(_: Translator, problem: str, quoting: bool = True) -> str:
    """An error that is not listed is given as it is.

    >>> sentence(Translator("en"), "there is no category 'a/b' to merge into")
    'There is no category “a/b”.'
    """
    for pattern, phrase in _PATTERNS:
        if found := pattern.search(problem):
            return _(phrase, **found.groupdict())
    return _("That cannot be done: {reason}", reason=problem) if quoting else problem


def refusal_sentence(_: Translator, problem: Problem) -> str:
    match problem.reason:
        case "cannot_teach":
            return _("Nothing can be changed until the store is back. Try again then.")
        case "busy":
            return _("The server is busy. Try again in a moment.")
        case "bug":
            return _("This is a fault in knnstream. The server's log has the details.")
    return sentence(_, problem.error)
