"""Says when a replay would probably do better with a sentence encoder."""

from collections.abc import Iterator

from knnstream.evaluation.report import Report
from knnstream.translation import Translator

# Up to this many examples a category, an encoder gains several points.
FEW_EXAMPLES = 50
GOOD_ENOUGH = 0.97
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def suggest_encoder(report: Report, _: Translator) -> Iterator[str]:
    runs = [run for run in report.runs if run.growth]  # A published method has no growth.
    if not runs or any(run.settings.get("encoder") for run in runs):
        return
    scores, size = runs[0].scores, runs[0].growth[-1]
    is_small = size.categories > 1 and size.examples <= FEW_EXAMPLES * size.categories
    if is_small and scores and scores.accuracy < GOOD_ENOUGH:
        yield _(
            "With about {count} examples a category, a sentence encoder (model.encoder, "
            "docs/meaning.md) will probably help. To compare, install the extra 'meaning' and "
            "add --encoder {model}",
            count=max(round(size.examples / size.categories), 1),
            model=MULTILINGUAL,
        )
