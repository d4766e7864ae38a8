"""Classes are matched by name everywhere, never by position or id."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from mmagri.core.errors import ConfigError, DataError, format_suggestion


def normalize_class_name(name: str) -> str:
    """Return the comparison key of a class name, which ignores case, spacing and Unicode composition."""
    return ' '.join(unicodedata.normalize('NFKC', name).casefold().split())


def match_classes(
    names: Sequence[str], reference_names: Sequence[str], source: str, owner: str = 'the model'
) -> np.ndarray:
    """Return each name's index in ``reference_names``.

    Args:
        names: The classes to look up.
        reference_names: The classes to look them up in.
        source: Where ``names`` come from, for the error message.
        owner: Where ``reference_names`` come from, for the error message.

    Raises:
        DataError: If a name is not in ``reference_names``.
    """
    index_by_key = {normalize_class_name(name): index for index, name in enumerate(reference_names)}
    unknown_names = [
        f'{name!r}{format_suggestion(name, reference_names)}'
        for name in names
        if normalize_class_name(name) not in index_by_key
    ]
    if unknown_names:
        raise DataError(
            f'{source} names a class that {owner} does not have: {", ".join(unknown_names)}. '
            f'It names {list(names)}; {owner} has {list(reference_names)}. '
            'Correct the name, or use the matching model or data.'
        )
    return np.array([index_by_key[normalize_class_name(name)] for name in names], dtype=np.int64)


@dataclass(frozen=True)
class ClassSelection:
    """The values of ``--class-map`` and ``--classes``. It is false if it changes nothing.

    Attributes:
        class_map: The new name of each class to rename. Classes with the same new name become one.
        classes: The classes to keep, by their new names and in their new order. If empty, all are kept.
        strict: Whether a name that the dataset lacks is an error.
    """

    class_map: dict[str, str] = field(default_factory=dict)
    classes: tuple[str, ...] = ()
    strict: bool = True

    @classmethod
    def parse(
        cls, class_map: Mapping[str, str] | Sequence[str] | None = None, classes: Sequence[str] | None = None
    ) -> Self:
        """Validate a command's arguments, or raise ConfigError.

        Args:
            class_map: A mapping, or ``OLD=NEW`` strings.
            classes: Class names, or one name.
        """
        if isinstance(class_map, Mapping):
            pairs = list(class_map.items())
        else:
            pairs = [(old, new) for old, _, new in (item.partition('=') for item in _list_names(class_map))]
        name_map, new_key_by_key = {}, dict[str, str]()
        for old, new in ((str(old).strip(), str('' if new is None else new).strip()) for old, new in pairs):
            if not (old and new):
                raise ConfigError(
                    f'--class-map takes OLD=NEW, got {old or "=" + new!r}. Put other arguments before it, and use '
                    '--classes to drop a class.'
                )
            new_key = normalize_class_name(new)
            if new_key_by_key.setdefault(normalize_class_name(old), new_key) != new_key:
                raise ConfigError(f'--class-map has two new names for {old!r}. Remove one.')
            name_map[old] = new
        names = _list_names(classes)
        if classes is not None and not (names and all(names)):
            raise ConfigError(f'--classes takes one or more class names, got {classes!r}.')
        return cls(name_map, deduplicate_class_names(names))

    def __bool__(self) -> bool:
        return bool(self.class_map or self.classes)

    def rename_class(self, name: str) -> str:
        """Return the name of the class ``name`` after ``class_map``."""
        return self._new_name_by_key.get(normalize_class_name(name), name)

    def validate_names(self, source_classes: Sequence[str], source: str) -> None:
        """Raise DataError if this names a class that is not among ``source_classes``, those of ``source``."""
        match_classes(list(self.class_map), source_classes, '--class-map', source)
        renamed_classes = deduplicate_class_names(map(self.rename_class, source_classes))
        match_classes(self.classes, renamed_classes, '--classes', source + ' after --class-map' * bool(self.class_map))

    @cached_property
    def _new_name_by_key(self) -> dict[str, str]:
        return {normalize_class_name(old): new for old, new in self.class_map.items()}


def deduplicate_class_names(names: Iterable[str]) -> tuple[str, ...]:
    """Return the first spelling of each class in ``names``."""
    name_by_key: dict[str, str] = {}
    for name in names:
        name_by_key.setdefault(normalize_class_name(name), unicodedata.normalize('NFC', name))
    return tuple(name_by_key.values())


def _list_names(names: Iterable[str] | None) -> list[str]:
    return [str(name).strip() for name in ([names] if isinstance(names, str) else () if names is None else names)]
