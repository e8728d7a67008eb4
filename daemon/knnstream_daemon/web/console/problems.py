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
    "no_topic": "This topic is no longer listed.",
    # Requests and jobs
    "no_job": "This job is no longer kept.",
    "no_export": "This export is no longer kept. Export again.",
    "no_upload": "The file is no longer kept. Upload it again.",
    "not_found": "There is no such page.",
    "too_large": "That is too large.",
    "other_site": "Another site may not use the console.",
    "cannot_teach": "Nothing can be changed until the store is back. Try again then.",
    "busy": "The server is busy. Try again in a moment.",
    "bug": "This is a fault in knnstream. The server's log has the details.",
    # Files
    "no_rows": "No row has both a text and a label.",
    "sheets_left_out": "Hidden sheets, and those without texts, are left out.",
    "wrong_encoding": "The text is in another encoding. Try GBK or UTF-16.",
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
    "not_as_seen",
    "no_example",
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
