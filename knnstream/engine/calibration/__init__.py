"""How sure an answer is, and whether its text is novel."""
