"""The engine's constants that affect answers. docs/classifier.md explains the terms.

They were chosen on splits of train. After changing one, raise `ALGORITHM` in fingerprint.py.
"""

# Sizes, in examples.
ESTABLISHED = 3  # With fewer, a category is mostly missed, and its lead may be chance.
SMALL_CATEGORY = 12  # Around this size a category starts to know its own words.
SMALL_MODEL = 4000  # Below this, a pass over all examples costs next to nothing.
LARGE_MODEL = 20_000  # From here on, a shorter search costs almost no accuracy.

# Features.
NGRAM_CHARS = 200  # Further into a text, words alone do as well.
CODE_WEIGHT = 3.0  # A code has no n-grams, and so weighs as a word does with its own.
CODE_SHARE, ASIDE_SHARE = 0.5, 0.1  # Their most squared weight, as a share of the own words'.

# The cluster index. These bound the work of a query.
HEAVIEST_WORDS = 56  # Of a centre or a query.
MAX_POSTINGS = 256  # A word leads only to the clusters in which it weighs most.
MEMBERS_EACH = 2.5  # How many members a bounded search reads for each cluster that it opens.
NEAREST = 5  # The neighbours that say how near a text is. A quick search opens as many clusters.

# Category vectors.
FULL_SCORE = 2.0  # What an example's own categories should score on it.
REGULARISER = 0.4  # 1 / 2C of a linear SVM.
# What a rival may score for free. It stands in for a bias, and so grows with the categories:
# half of it is reached at `SLACK_CATEGORIES`.
SLACK, SLACK_CATEGORIES = 0.7, 30
MAX_RIVALS, LEAST_PUSH = 6, 0.05  # More or lighter pushes would cost memory and change nothing.
# A small category knows few of its words. By this over its size, pushes against it are softened,
# which leaves its vector nearer to its centroid, and its score is raised.
SHRINKAGE = 25.0

# Converging.
TOLERANCE = 0.006  # The mean squared step of a finished fit. It grows past `LARGE_MODEL`.
MOST_PASSES = 50  # After one change. Far more than any fit has needed, but it makes the end sure.
ALLOWANCE = 50  # The visits that each event adds to what may be done at once.
SLICE = 600_000  # The most that may be done at once, in features read: under 0.1 s.

# The vote, and corrections.
VOTE_WEIGHT = 0.3  # Beside `FULL_SCORE`. Votes alone lose up to ten points to the vectors.
ABSTAINERS = 0.05  # So that distant neighbours do not share a whole vote between them.
VARIANT_SIMILARITY = 0.85  # From this cosine on, a text follows a correction.
AS_NEAR = 0.05  # But an example that is nearer by more than this has the better claim.
SAME_TEXT_PIN, VARIANT_PIN = 2.5, 1.4  # A pinned label scores this, and others its reciprocal.

# Categories that move.
MOVE_NEIGHBORS, FELLOWS = 10, 3  # The nearest examples: of all, and of one category.
LEAST_VOTES = 0.3  # A category with this share of those neighbours explains a text.
LEAST_TAKEN = 4  # Fewer would be chance.
LEAST_DENSITY = 5.0  # Size times closeness. In a sparser category, who is nearest is chance.
LEAST_CLOSENESS = 0.9  # Of the source's own. A new sibling has about two thirds of it.
MOST_ODDS = 2.6  # Of newcomers meeting each other, against those of a random draw.
LENIENCY = 0.8  # Those two tests are so much milder once a move has begun, or it would flicker.

# Confidence.
KEPT_AUDITS = 2048
AUDITS_EACH = 4  # How often the kept audits are renewed while all examples are.
MOSTLY_FAIR = 0.9  # With fewer fair examples, leaving one out says nothing of confidence.
SHARPNESS, NONE_SCORE = 5.0, 0.375  # A softmax over the categories and "none of them".
# What fitted models of several corpora and sizes together. The signals are in confidence.py.
FIRST_WEIGHTS = (0.4, 0.33, 0.38, 3.99, -1.85, -0.74, 0.5)
FIRST_RUNNER_UP_WEIGHTS = (-5.5, 5.0, 0.0)
FIRMNESS = 100.0  # How firmly those are held at first. A few audits of a small model are far off.
RUNNERS_UP = 3  # Audited for multi-label answers.
OVERLAP_SHARED = 0.25  # How much of a left-out example's work its nearest neighbours would do.
UNTRIED_EXAMPLES, SURE_SCORE = 100, 3.0  # With so few, a lower score may well be of another topic.
SAME_TEXT_CONFIDENCE = 0.99
FIELD_DEVIATIONS = 2.0  # A field's value counts once its chi-squared is so far above chance.
EVEN_ODDS = 0.5  # From here on a further label applies, and a part of a text answers for it.

# How labels are picked.
PICKED_EVIDENCE = 8.0  # The log-likelihood ratio from which labels count as picked.
SPARED_SHARE = 0.1  # Of right or sure answers, the share that someone who picks still labels.
MOST_EXPECTED = 0.8  # Noisy labels, or a model that is too sure, must not pass for picking.
SURE_SHARE = 0.35  # Of fair labels, at least these had an answer that was surer than usual.
RUN_MEMORY = 10  # Labels.

# Novelty.
NOVEL_SHARE = 0.026  # Novel means less familiar than all but this share of right answers.
FEW_CATEGORIES, NOVEL_SHARE_OF_FEW = 5, 0.047  # With few, more texts are about something else.
AMPLE_LIKENESS = 1.4  # With the slack, never novel, even if all examples are near copies.
LEAST_BAR = 0.34  # Times the usual familiarity squared. One lucky audit must not lower the bar.
TYPICALITY_WEIGHT = 2.5
FIRST_BAR_FADES = 5  # Until so many audits are right, a text with half a full score is doubtful.
DOUBTFUL_CONFIDENCE = 0.25  # Under the default `min_confidence`.

# The sample of the traffic, and which part of a text is read.
WINDOW_SIZE, POOL_SIZE = 3000, 25_000
SAMPLE_ONE_IN = 32  # Once the pool is full.
FLOOD_SHARE, FLOOD_FROM = 0.1, 50  # The window holds so many of a template, at most.
FILLED_IN_TERMS = 20  # With more of its own, a message is no mere copy.
MOVED_BY = 0.05  # The fall in the share of familiar terms from which the traffic has moved.
LEAST_REPEATS, BOILERPLATE_SHARE = 4, 0.01  # The messages that have a boilerplate clause.
MOST_SENTENCES = 10  # Among more, one is bound to look familiar.
MESSAGE_WORDS = 4  # Fewer may be no more than what was filled into a template.
ALIKE = 0.5  # The cosine from which two texts may be of one template.
CLEAR_GAIN = 0.5  # In score, for an example to keep its boilerplate: all later ones then would.
QUOTE_GAIN = 3  # How many times the top score must rise for a quotation to be read.

# Term vectors.
LEAST_POOL = 300  # Fewer messages have too few terms in common.
RENEWAL_GROWTH, QUIET_GROWTH = 0.5, 0.05  # The share of fresh messages that has them made again.
GRAPH_TERMS, GRAPH_NEIGHBORS, GRAPH_BUDGET = 192, 30, 5000  # Of one message. The last in postings.
LEAST_RARITY = 3.0  # Added to a term's IDF.
DIMENSIONS = 64
WHITENING = 0.15  # 0.5 would give every dimension the same variance.
TERM_SHRINKAGE = 2  # A term's vector is the mean with so many more messages at the origin.
EMBEDDING_WEIGHT = 2.0  # The score of a cosine of 1.
EMBEDDING_EXAMPLES = 6.0  # With so many a category, they count as much as words, but for trust.
SHORT_TEXT = 128  # Terms.
LEAST_SHARE = 0.03  # A smaller one is not worth its time.
EMBEDDING_TRUST_RATE, MOST_EMBEDDING_TRUST = 0.2, 4.0
EMBEDDING_TYPICALITY = 0.4
LEFT_OUT_BIAS = 0.07  # By this much a left-out example's words score higher than a new text's.
LEAD_GAIN = 2.5  # Term vectors raise kindred categories alike. Times their share, this makes it up.
MESSAGES_AN_EXAMPLE = 5  # So many sampled messages show other topics as well as an example does.

# The second head.
SURE_OF_WORDS = 0.92  # The confidence from which a text need not be encoded.
ENOUGH_VECTORS = 0.9  # With fewer, the head would favour the categories that it has met.
HEAD_REGULARISER = 1.0
LEARNED_WEIGHT, CENTROID_WEIGHT, BASE_SCORE = 0.7, 1.6, 0.2  # What its score is made of.
HEAD_SHARED_FROM = 60  # Examples. The more there are, the more of a left-out one's work they do.
FIRST_TRUST, LEAST_TRUST, MOST_TRUST = -0.5, -3.5, 0.7  # The log-odds of its share.
TRUST_RATE = 0.05
JOINT_SCALE = 1.3  # Brings joint scores into the range that confidence expects.
JOINT_FIRST_BAR, JOINT_AMPLE_LIKENESS = 0.55, 4.5  # Most texts mean something like some example.
