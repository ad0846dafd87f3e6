"""Errors meant for a person. Each message names the cause, then the next step."""


class AgencError(Exception):
    """Something the user can fix. The command line prints it without a traceback."""

    exit_code = 1


class BadInput(AgencError):
    """A flag, setting, file or target that cannot be used."""

    exit_code = 2


class Damaged(BadInput):
    """A log whose bytes are not the ones that were written."""


class StoreError(AgencError):
    """The store cannot be opened or written."""


class DiskFull(StoreError):
    """The store's disk is full, or has failed."""


class CorruptStore(StoreError):
    """The store's file is cut short, or is not a database."""


def describe_error(error: AgencError | OSError) -> tuple[int, str]:
    if isinstance(error, AgencError):
        return error.exit_code, str(error)
    where = f"{error.filename}: " if error.filename else ""
    return 1, f"{where}{error.strerror or error}. Check the path, its permissions and the room on its disk."


def message_naming(target: str, error: AgencError) -> str:
    """The message of an error in one of several targets. The target comes first, unless the message names it."""
    return str(error) if target in str(error) else f"{target}: {error}"
