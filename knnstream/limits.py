"""The stated limits on input."""

# Characters of a title or text that become features. The rest is stored but not read.
MAX_TEXT_CHARS = 20_000
# Characters of a novel text that are kept while it waits in a cluster.
MAX_NOVEL_CHARS = 4_000
MAX_LABEL_CHARS = 256
MAX_LABEL_DEPTH = 8
MAX_LABELS_PER_EXAMPLE = 32
MAX_QUESTIONS = 16  # Besides the first.
MAX_CATEGORIES = 10_000
MAX_MESSAGE_BYTES = 1_048_576
MAX_JSON_DEPTH = 64
MAX_ID_CHARS = 512
