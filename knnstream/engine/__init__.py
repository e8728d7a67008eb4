"""The engine: all that is compiled, or derived from the examples, in order to tag a text.

Other packages use only `engine`, `fingerprint`, `walk` and `surges`. Behind `engine`, `learner`
and `scorer` call `kernels`, which work with what is in `calibration`, `scores` and `index`.
"""
