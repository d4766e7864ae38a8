"""Merge the class names of all label files into one list, and detect misspellings."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import combinations

from mmagri.annotations.parsing.class_lists import is_class_list, read_class_list
from mmagri.annotations.parsing.documents import (
    LabelError,
)
from mmagri.annotations.parsing.records import ImageRecord, ParsedAnnotations
from mmagri.structures.classes import ClassSelection, normalize_class_name

_PLACEHOLDER_NAMES = ('_background_', '__background__', 'background', '__ignore__')
_VARIANT_MARKER = re.compile(r'\d+|(?<![^\W_])[^\W_]{1,2}(?![^\W_])')  # a number, or a word of one or two characters


def resolve_classes(
    parsed: ParsedAnnotations, records: Sequence[ImageRecord], class_selection: ClassSelection
) -> tuple[str, ...]:
    """Return the declared classes in their order, followed by the other classes of ``records``, sorted by name.

    Args:
        parsed: Provides the declared class lists, and receives a fatal problem for each probable misspelling.
        records: The records that remain in the dataset.
        class_selection: It is not applied, but it may correct or confirm a spelling.
    """
    spelling_counts = Counter(name for record in records for name, shape, _ in record.objects if name and shape)
    counts: Counter[str] = Counter()
    for name, count in spelling_counts.items():
        counts[normalize_class_name(name)] += count
    # A class list may be a tool's default, so it only orders the classes in use and confirms their spelling.
    for path in sorted(filter(is_class_list, parsed.file_index.root.iterdir())):
        with suppress(LabelError):
            parsed.class_lists.append(
                [name for name in read_class_list(path).values() if normalize_class_name(name) in counts]
            )
    name_by_key: dict[str, str] = {}
    for name in (name for class_list in parsed.class_lists for name in class_list):
        if name and (normalize_class_name(name) in counts or name not in _PLACEHOLDER_NAMES):
            name_by_key.setdefault(normalize_class_name(name), name)
    most_common_spellings = {normalize_class_name(name): name for name, _ in reversed(spelling_counts.most_common())}
    for key in sorted(most_common_spellings, key=lambda key: (len(key) if key.isdecimal() else 99, key)):
        name_by_key.setdefault(key, most_common_spellings[key])
    _report_misspellings(parsed, records, name_by_key, counts, class_selection)
    return tuple(unicodedata.normalize('NFC', name) for name in name_by_key.values())


def _report_misspellings(
    parsed: ParsedAnnotations,
    records: Sequence[ImageRecord],
    name_by_key: dict[str, str],
    counts: Counter[str],
    class_selection: ClassSelection,
) -> None:
    """Report names that are one edit apart, unless a class list declares both."""
    pairs = find_misspellings(list(counts), parsed.class_lists, class_selection)
    if not pairs:
        return
    records_by_key = defaultdict(list)
    for record in records:
        for key in {normalize_class_name(name) for name, _, _ in record.objects}:
            records_by_key[key].append(record)
    for pair in pairs:
        rare_key, common_key = sorted(
            pair, key=lambda key: (any(record.split == 'train' for record in records_by_key[key]), counts[key])
        )
        message = (
            f'has the class {name_by_key[rare_key]!r} (did you mean {name_by_key[common_key]!r}?). The dataset has '
            f'{list(name_by_key.values())}. Correct the name, or pass --class-map. If both are intended, list both in '
            'a classes.txt.'
        )
        for label_path in dict.fromkeys(record.label_path for record in records_by_key[rare_key]):
            parsed.add_problem('misspelt_class', label_path or parsed.file_index.root, message, fatal=True)


def find_misspellings(
    keys: Sequence[str], class_lists: Sequence[Sequence[str]], class_selection: ClassSelection
) -> list[tuple[str, str]]:
    """Return the pairs of normalized class names in ``keys`` that are one edit apart.

    A pair is accepted if one of ``class_lists`` has both, or if ``class_selection`` joins them or treats both alike.
    """
    declared_sets = [set(map(normalize_class_name, names)) for names in (*class_lists, class_selection.class_map)]
    selected_keys = set(map(normalize_class_name, class_selection.classes))

    def is_accepted(pair: tuple[str, str]) -> bool:
        first, second = (normalize_class_name(class_selection.rename_class(key)) for key in pair)
        is_selected_alike = bool(selected_keys) and (first in selected_keys) == (second in selected_keys)
        return first == second or is_selected_alike or any(set(pair) <= declared for declared in declared_sets)

    return [pair for pair in _find_names_within_edit_distance(keys) if not is_accepted(pair)]


def _find_names_within_edit_distance(keys: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield pairs that differ by one inserted, replaced or moved letter, except variants such as ``weed 1``."""
    keys_by_deletion = defaultdict(set)
    for key in keys:
        if 3 <= len(key) <= 60:
            for deletion in (key, *(key[:index] + key[index + 1 :] for index in range(len(key)))):
                keys_by_deletion[deletion].add(key)
    for first, second in sorted(
        {pair for group in keys_by_deletion.values() for pair in combinations(sorted(group), 2)}
    ):
        has_same_markers = _VARIANT_MARKER.findall(first) == _VARIANT_MARKER.findall(second)
        if has_same_markers and first[0] == second[0] and max(len(first), len(second)) >= 4:
            yield first, second
