"""Stored examples and the search for their nearest neighbours, as kernels over flat arrays."""
