"""A score for each category, from its vectors and the votes of the nearest examples."""
