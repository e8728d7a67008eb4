"""The second head, over sentence vectors. It reads the word model and never changes it."""
