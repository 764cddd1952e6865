"""The errors that tidlperf raises on purpose.

A `fact` says what is wrong, and a `remedy` what to do. Both are templates whose fields are filled from `evidence`.
"""

from typing import Any

from tidlperf.messages import Audience, Message, message


class TidlperfError(Exception):
    """Base of our errors. `code` is stable; the text gives the file, the cause and the next step."""

    def __init__(self, code: str, message: str | Message) -> None:
        if isinstance(message, str):
            message = Message((message,))
        self.said = message  # kept as a Message, so that the command line can spell options as flags, not keywords
        self.code = code
        self.message = Audience.PYTHON.say(self.said)
        super().__init__(code, self.message)

    def __str__(self) -> str:
        return self.message


class InputError(TidlperfError):
    """A file that cannot be used or written. The command line exits with status 3."""


class UsageError(TidlperfError):
    """An argument that makes no sense. The command line exits with status 2."""


def usage_error(fact: str, remedy: str = "", /, **evidence: Any) -> UsageError:
    """A usage error from two templates. A user's text goes in the evidence."""
    return UsageError("usage", message(fact, remedy, **evidence))


def input_error(code: str, fact: str, remedy: str = "", /, **evidence: Any) -> InputError:
    """An error for input that cannot be used, from two templates. A user's text goes in the evidence."""
    return InputError(code, message(fact, remedy, **evidence))


def unreadable(name: str, cause: str, remedy: str = "Check that it is the right file, and complete.") -> InputError:
    """The error for a file that cannot be read as what it should be. `remedy` is a template, and `cause` is not."""
    return input_error("unreadable", "{name}: {cause}.", remedy, name=name, cause=cause)


def too_large(name: str, what: str, limit: int) -> InputError:
    return InputError(
        "too-large",
        f"{name}: more than {limit:,} {what}, which is over tidlperf's limit. "
        "Check that it is the right file, or pass a part of it.",
    )
