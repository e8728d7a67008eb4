"""A text tagger that learns from every label."""
