"""The model: examples, categories and novel texts, as a function of the events applied to it."""
