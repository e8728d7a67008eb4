"""The engine: all that is compiled, or derived from the examples, in order to tag a text.

Other packages use only `engine`, `fingerprint` and `walk`. Behind `engine`, `parts`, `learner`
and `scorer` call `kernels`, which work with what is in `calibration`, `scores` and `index`.
"""
