"""What `Client` raises. `Run` raises none of these: it warns, and the job goes on."""

from __future__ import annotations


class Error(Exception):
    """The base of Outfeed's errors. The message names the cause."""


class InvalidArgumentError(Error, ValueError):
    """The request is wrong, whatever the state of the server."""


class NotFoundError(Error):
    """There is no such run, series, attempt or model."""


class AlreadyExistsError(Error):
    """The name is taken."""


class FailedPreconditionError(Error):
    """The request cannot be met as things stand."""


class PermissionDeniedError(Error):
    """The token is missing, unknown or not allowed to do this."""


class ResourceExhaustedError(Error):
    """A limit was reached, or the server is too busy."""


class UnavailableError(Error):
    """The server cannot be reached. Trying again may help."""


class DeadlineExceededError(Error):
    """The call took longer than its timeout."""
