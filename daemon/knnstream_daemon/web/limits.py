"""The stated limits on requests. docs/api.md lists them, with those of the services."""

MAX_BODY_BYTES = 8 << 20
MAX_UPLOAD_BYTES = 100 << 20
MAX_OPEN_BODY_BYTES = 16 << 10  # Of a request that needs no token, such as a login.
MAX_MESSAGES = 10_000  # In one array.
MAX_PAGE = 1000  # Examples or suspects in one answer.

# Of all the requests under way.
MAX_REQUESTS = 500
MAX_HELD_BYTES = 512 << 20

BODY_SILENCE_SECONDS = 30
