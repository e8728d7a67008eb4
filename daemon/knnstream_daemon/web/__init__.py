"""`knnstream serve`: the HTTP API and the console, over one replica of a state.

A request passes `guard.py`, then a handler in `api/` or `console/`. Both call `services/`, which
knows nothing of HTTP.
"""
