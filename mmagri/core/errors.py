"""The errors that a user can act on. Commands print them without a traceback."""

import difflib
import re
from collections.abc import Iterable

# pathlib collapses the two slashes of a URL that was passed as a path.
_URL_WITH_PASSWORD = re.compile(r'\b((?:rtsp|http)s?:[/\\]+)\S*(?::\S*@|pass\w*=|pwd?=)\S*', re.IGNORECASE)


def redact_passwords(text: str) -> str:
    """Return ``text`` with only the scheme of each URL that has a password."""
    return _URL_WITH_PASSWORD.sub(r'\1...', text)


class MmagriError(Exception):
    """Base class. The message states what is wrong, where, and what to do. It omits any URL that has a password."""

    def __init__(self, *args: object) -> None:
        super().__init__(*(redact_passwords(arg) if isinstance(arg, str) else arg for arg in args))


class DataError(MmagriError):
    """Annotations, images or predictions cannot be used."""


class ConfigError(MmagriError):
    """A config, setting or argument cannot be used."""


class ModelError(MmagriError):
    """A checkpoint or export cannot be used."""


class TrainingError(MmagriError):
    """A run cannot start or continue."""


class MissingPackageError(MmagriError):
    """An optional package is not installed."""


def format_suggestion(name: str, valid_names: Iterable[str]) -> str:
    """Return `` (did you mean 'x'?)`` for the closest of ``valid_names``, or an empty string if none is close."""
    name_by_key = {valid_name.casefold(): valid_name for valid_name in valid_names}
    matches = difflib.get_close_matches(name.casefold(), name_by_key, n=1)
    return f' (did you mean {name_by_key[matches[0]]!r}?)' if matches else ''
