"""Says when a replay would probably do better with a sentence encoder."""

from collections.abc import Iterator

from knnstream.evaluation.report import Report

# Up to this many examples a category, an encoder gains several points.
FEW_EXAMPLES = 50
GOOD_ENOUGH = 0.97
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def suggest_encoder(report: Report) -> Iterator[str]:
    runs = [run for run in report.runs if run.growth]  # A published method has no growth.
    if not runs or any(run.settings.get("encoder") for run in runs):
        return
    scores, size = runs[0].scores, runs[0].growth[-1]
    is_small = size.categories > 1 and size.examples <= FEW_EXAMPLES * size.categories
    if is_small and scores and scores.accuracy < GOOD_ENOUGH:
        yield (
            f"With about {max(size.examples / size.categories, 1):.0f} examples a category, a "
            "sentence encoder (model.encoder, docs/meaning.md) will probably help. To compare, "
            f"install the extra 'meaning' and add --encoder {MULTILINGUAL}"
        )
