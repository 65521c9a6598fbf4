"""Finds a handler's request for a retry in what it raised."""

from gisila.errors import RetryTask


def retry_request_in(error: BaseException) -> RetryTask | None:
    """The request that this exception is, or that it holds if it is a group."""
    if isinstance(error, BaseExceptionGroup):
        return next(filter(None, map(retry_request_in, error.exceptions)), None)
    return error if isinstance(error, RetryTask) else None
