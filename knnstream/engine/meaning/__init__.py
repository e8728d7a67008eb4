"""The second head: category vectors over sentence vectors, used where the words leave doubt.

It reads the word model and never changes it, so an encoder can come and go without a rebuild.
"""
