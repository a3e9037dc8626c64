"""The errors that a user can fix. Each message is one line that names the cause."""

import traceback


class FilterdError(Exception):
    """The command line prints it without a traceback, and the HTTP API returns it as `error`."""


class InvalidInputError(FilterdError):
    """A path, label, key, URL or message that cannot be used as given."""


class NotFoundError(FilterdError):
    """A classifier, label or message id that is not known."""


class ForbiddenError(FilterdError):
    """The caller's role does not allow it."""


class FrozenError(FilterdError):
    def __init__(self) -> None:
        super().__init__("learning is frozen: an admin can run `filterd unfreeze`")


class RateLimitError(FilterdError):
    """An author has given too many lessons. `wait` is the number of seconds until more are taken."""

    def __init__(self, cause: str, wait: int) -> None:
        super().__init__(cause)
        self.wait = wait


class TooLargeError(FilterdError):
    """Input past a stated limit."""


class StoreError(FilterdError):
    """Redis is away or full. The same request may succeed later."""


class StoreFormatError(StoreError):
    """Another release wrote the store, in a format that this one cannot read."""


def describe(fault: BaseException) -> str:
    """An unexpected exception's type and line, for the log. Its text is left out, since that can quote mail."""
    places = traceback.extract_tb(fault.__traceback__)[-1:]
    return type(fault).__name__ + "".join(f" at {place.filename}:{place.lineno}" for place in places)
