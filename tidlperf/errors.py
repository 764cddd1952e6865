"""The errors that tidlperf raises on purpose."""


class TidlperfError(Exception):
    """Base of our errors. `code` is stable; the text gives the file, the cause and the next step."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class InputError(TidlperfError):
    """A file that cannot be used or written. The command line exits with status 3."""


class UsageError(TidlperfError):
    """An argument that makes no sense. The command line exits with status 2."""


def usage(message: str) -> UsageError:
    return UsageError("usage", message)


def unreadable(name: str, cause: str, step: str = "Check that it is the right file, and whole.") -> InputError:
    return InputError("unreadable", f"{name}: {cause}. {step}")


def too_large(name: str, what: str, limit: int) -> InputError:
    return InputError(
        "too-large",
        f"{name}: more than {limit:,} {what}, which is past tidlperf's limit. "
        "Check that it is the right file, or pass a part of it.",
    )
