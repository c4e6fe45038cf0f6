"""The errors that are meant for people."""

import errno
from collections.abc import Iterable


class HcepError(ValueError):
    """Something the user can put right. The message names the cause and the remedy."""


def is_out_of_memory(error: BaseException) -> bool:
    """Judged by the message, as each of PyTorch's backends raises a type of its own."""
    said = ("out of memory", "ALLOC_FAILED", "allocate memory")
    return isinstance(error, MemoryError) or (
        not isinstance(error, HcepError) and any(own in str(error) for own in said)
    )


def describe_error(error: BaseException) -> str:
    """One line for any failure, so that no traceback has to reach a user."""
    if isinstance(error, HcepError):
        text = str(error)
    elif isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        text = "The disk is full. Everything saved earlier is intact: free some space and try again."
    elif isinstance(error, OSError) and error.strerror:
        place = f": {error.filename}" if error.filename else ""
        text = f"{error.strerror}{place}. Check the path and its permissions."
    elif isinstance(error, MemoryError) or (is_out_of_memory(error) and "allocate memory" in str(error)):
        text = "The machine ran out of memory. Close other programs or use fewer images."
    elif is_out_of_memory(error):
        text = "The GPU ran out of memory. Close other programs that use it, or use --device cpu."
    else:
        text = f"Unexpected {type(error).__name__}: {error}. Set HCEP_DEBUG=1 for the details, and report it."
    return " ".join(text.split())


def name_some(names: Iterable[object], limit: int = 5) -> str:
    """Quote the first few of many names for a message."""
    items = [f"'{name}'" for name in names]
    more = f" and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(items[:limit]) + more
