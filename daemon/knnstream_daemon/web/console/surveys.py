"""The survey of the examples, for pages that must not wait long for it."""

from knnstream.review.survey import Survey
from knnstream_daemon.web.services import Services

_PATIENCE_SECONDS = 0.1
_QUICK_EXAMPLES = 2000


async def latest_survey(services: Services) -> Survey | None:
    """A small model is surveyed at once. Of a large one, this is the last finished survey."""
    survey, job = services.surveys.current()
    if job is None or job.total > _QUICK_EXAMPLES:
        return survey
    await services.jobs.wait(job, _PATIENCE_SECONDS)
    return services.surveys.current()[0]
