"""The engine: all that is compiled, or derived from the examples, in order to tag a text.

Behind `engine`, `learner` and `scorer` call `kernels`, which use `calibration`, `scores`, `index`.
"""
