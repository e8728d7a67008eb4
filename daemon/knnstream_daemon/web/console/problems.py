"""The console's words for errors, whose own lines are written for the command line."""

from knnstream.errors import Detail
from knnstream.translation import Translator
from knnstream_daemon.web.problems import Refusal

# By an error's code, or else by the `reason` of the refusal. The error gives the fields.
PHRASES = {
    # Labels and categories
    "label_too_long": "A label may have up to {most} characters.",
    "label_too_deep": "A label may have up to {most} levels.",
    "empty_level": "“{label}” has an empty level.",
    "control_character": "A label cannot hold a tab or a line break.",
    "too_many_labels": "An example may have up to {most} labels.",
    "no_label": "Choose a label first.",
    "too_many_categories": "A model may have up to {most} categories.",
    "reserved_label": "“{label}” is kept for discovered categories.",
    "unlisted_label": "“{label}” is not in the list of categories.",
    "no_category": "There is no category “{label}”.",
    "category_exists": "“{label}” exists already. Merge into it instead.",
    "only_described": (
        "The config describes it, so messages get its label until it is taken out there."
    ),
    "same_category": "Choose another name than the one it has.",
    "one_half": "Give two or more different names, each on a line.",
    "nothing_to_split": "“{label}” has no examples of its own to split.",
    "being_split": "“{label}” has been split. Label some examples in Review, or undo that first.",
    "none_chosen": "Tick at least one message.",
    "members_gone": "These messages have been taught or forgotten meanwhile.",
    # Examples and review
    "not_as_seen": "That has changed since this page was made, so nothing was done. Look again.",
    "no_change": "This has been undone already, or is too old to be undone.",
    "blank_text": "The text is empty.",
    "no_example": "This example is gone. It may have been forgotten.",
    "not_waiting": "This message no longer waits for your label.",
    "nothing_to_undo": "There is nothing to undo.",
    "no_import": "This import can no longer be undone.",
    "query_too_long": "A search may have up to {most} characters.",
    "missing_extra": "This needs the extra “{extra}”, which is not installed.",
    "changed_since": "Someone else has dealt with that message since.",
    "final": "A forget or a deletion cannot be undone, nor can an undo.",
    "moved_since": "“{label}” has been moved to “{target}” since. Undo that first.",
    "undo_what": "Choose whose changes to undo.",
    "bad_time": "“{when}” is not a time.",
    "not_yours": "Only an admin can undo others' work, or what is older than the history.",
    "no_topic": "This topic is no longer listed.",
    # People
    "forbidden": "Only an admin can do that.",
    "bad_name": "A name must have from 1 to {most} characters.",
    "user_exists": "{name} exists already. For a new token or role, remove them first.",
    "no_user": "There is nobody called {name}.",
    # Requests and jobs
    "no_job": "This job is no longer kept.",
    "no_export": "This export is no longer kept. Export again.",
    "no_upload": "The file is no longer kept. Upload it again.",
    "not_found": "There is no such page.",
    "bad_request": "The request was incomplete. Load the page again, and try once more.",
    "unavailable": "The server cannot do that now. Try again, or see its log.",
    "wrong_host": "The server does not answer to this host name. See serve.allowed_hosts.",
    "no_token": "Log in first.",
    "too_large": "That is too large.",
    "other_site": "Another site may not use the console.",
    "cannot_teach": "Nothing can be changed until the store is back. Try again then.",
    "busy": "The server is busy. Try again in a moment.",
    "bug": "This is a fault in knnstream. The server's log has the details.",
    # Files
    "no_rows": "No row has both a text and a label.",
    "sheets_left_out": "Hidden sheets, and those without texts, are left out.",
    "wrong_encoding": "The text is in another encoding. Try GBK or UTF-16.",
    "missing_id": "The row has no id.",
    "bad_id": "An id must be a text or a number.",
    "bad_label": "The cell holds neither a label nor a list of labels.",
    "bad_field": "“{field}” holds a value of the wrong kind, or one that is too long.",
    "missing_text": "The row has no text.",
    "missing_label": "The row has no label.",
    "separator_in_level": "A level holds “{separator}”, which separates levels.",
    "several_parents": "“{column}” holds several labels, so the level below has no one parent.",
    "no_column": "The file has no such column.",
    "twin_columns": "Several columns could be “{column}”. Rename one.",
    "row_too_long": "The row is too long.",
    "too_deep": "The JSON is nested too deeply.",
    "not_object": "The row is not a JSON object.",
    "not_utf8": "The text holds characters that are not valid.",
    "annotators_disagree": "The annotations disagree. Settle it in Label Studio.",
    "file_too_large": "The table is too large. Split it, or save it as CSV.",
    "password": "The file has a password. Save a copy without one.",
    "stray_cells": "Some cells lie far outside the table. Delete them.",
    "uncalculated": "“{column}” is a formula without a value. Open the workbook, and save it.",
    "became_a_date": (
        "“{column}” has become a date. Format the column as text, and type it again."
    ),
    "not_for_excel": "Excel cannot hold these examples. Export them as CSV.",
    "unreadable": "The file cannot be read. Upload it again.",
    "bad_rows": "{count:row|rows} cannot be used",
    "no_text_column": "Choose the column that holds the text.",
    "no_text": "There is no text in the chosen column.",
    "which_label": "Choose the column that holds the label.",
    "which_sheet": "Choose a sheet.",
    "one_or_several": "A cell may hold one label or several. Say which, under More options.",
    "label_or_null": (
        "“{cell}” may be a category or stand for no label. Say which, under More options."
    ),
    "id_taken": "Its id belongs to another text, in this file or among the examples.",
    "cell_count": "The row does not have {count} cells.",
    "open_quote": (
        "A quotation mark is not closed. If they are part of the text, say so under More options."
    ),
    "doubtful_quote": (
        "Quotation marks may enclose a cell or be part of the text. Say which, under More options."
    ),
    "no_delimiter": "Say what stands between several labels, under More options.",
    "not_a_table": "This kind of file cannot be read. Save its table as CSV.",
    "totals_row": "This looks like a row of totals.",
    "empty_column": "“{column}” is empty, but a level below it is not.",
    "rounded_id": "A spreadsheet has rounded this row's id.",
    "spans": "These labels mark parts of a text. Give labels for the whole text.",
    "not_json": "This is not valid JSON.",
    "cut_off": "The file is cut off or damaged.",
    "not_a_workbook": "Open the file in a spreadsheet, and save it as .xlsx.",
}
# After these, the page that the form was on is out of date, and is loaded again.
OUTDATED = (
    "no_user",
    "no_change",
    "not_as_seen",
    "no_example",
    "no_category",
    "no_import",
    "members_gone",
    "not_waiting",
    "nothing_to_undo",
    "changed_since",
)


def sentence(_: Translator, problem: str, quoting: bool = True) -> str:
    """An error without a code is given as it is.

    >>> sentence(Translator("en"), Detail("no a/b to merge into", "no_category", label="a/b"))
    'There is no category “a/b”.'
    """
    if isinstance(problem, Detail) and (phrase := PHRASES.get(problem.code)):
        return _(phrase, **problem.fields)
    return _("That cannot be done: {reason}", reason=problem) if quoting else problem


def refusal_sentence(_: Translator, refusal: Refusal) -> str:
    line, reason = refusal.detail, refusal.problem.reason
    has_code = isinstance(line, Detail) and line.code
    return sentence(_, line if has_code else Detail(line, reason))
