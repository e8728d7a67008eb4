"""The engine: all that is compiled, or derived from the examples, in order to tag a text.

Other packages use only `engine`, `tagging`, `explain`, `fingerprint` and `walk`. Behind those,
`kernels` learns and scores with the parts in `calibration`, `scores` and `index`.
"""
