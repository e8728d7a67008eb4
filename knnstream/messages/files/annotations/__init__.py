"""The exports of labelling tools, and the lines of fastText."""
