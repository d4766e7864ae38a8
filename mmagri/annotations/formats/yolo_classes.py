"""Find the class list that names the ids of a directory of YOLO labels."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from mmagri.annotations.formats.labelstudio import is_converter_output
from mmagri.annotations.formats.yolo_layout import YoloLayout, parse_names
from mmagri.annotations.parsing.class_lists import is_class_list, read_class_ids, read_class_list
from mmagri.annotations.parsing.documents import (
    LabelError,
    build_mapping,
    parse_number,
    parse_text,
    read_json,
    read_text,
    read_yaml,
)
from mmagri.annotations.parsing.records import ParsedAnnotations
from mmagri.structures.classes import normalize_class_name

type ClassNames = dict[int, str]

# CottonWeedDet12 has no class list for its YOLO files, and its ids are not in alphabetical order.
_COTTON_WEED_CLASSES = (
    *('Waterhemp', 'MorningGlory', 'Purslane', 'SpottedSpurge', 'Carpetweed', 'Ragweed', 'Eclipta', 'PricklySida'),
    *('PalmerAmaranth', 'Sicklepod', 'Goosegrass', 'CutleafGroundcherry'),
)


def find_class_names(
    parsed: ParsedAnnotations, directories: Iterable[Path], layout: YoloLayout | None = None
) -> dict[Path, ClassNames | None]:
    """Return the names by id for each label directory: the config's, or else those of the nearest class list.

    Args:
        parsed: Receives a fatal problem for each pair of files that give an id different names.
        directories: The label directories. Each LabelImg batch has its own order.
        layout: The dataset config.
    """
    config_names = layout.names if layout else None

    @cache
    def read_directory(directory: Path | None) -> ClassNames | None:
        files = sorted(directory.iterdir()) if directory else parsed.file_index.files
        names_by_path = _read_class_lists(parsed, files, config_names)
        if layout and layout.path and config_names:
            names_by_path = {layout.path: config_names} | names_by_path
        return _select_names(parsed, names_by_path) if len(names_by_path) > bool(config_names) else None

    names_by_directory = {}
    for directory in directories:
        ancestors = [directory]
        ancestors += [path for path in directory.parents if path.is_relative_to(parsed.file_index.dataset_root)]
        default = dict(enumerate(_COTTON_WEED_CLASSES)) if directory.name == 'annotation_YOLO_txt' else None
        candidates = map(read_directory, ancestors if config_names else (*ancestors, None))
        names_by_directory[directory] = next(filter(None, candidates), config_names or default)
    return names_by_directory


def find_label_studio_directories(directories: Iterable[Path]) -> set[Path]:
    """Return those of the label ``directories`` that belong to a Label Studio export."""
    return {directory for directory in directories if is_converter_output(_read_notes(directory.parent / 'notes.json'))}


def _read_notes(path: Path) -> Any:
    with suppress(LabelError):
        return read_json(path)[0] if path.is_file() else None
    return None


def _read_class_lists(
    parsed: ParsedAnnotations, files: Iterable[Path], config_names: ClassNames | None
) -> dict[Path, ClassNames]:
    """Return the non-empty class lists among ``files``, the most authoritative first."""
    names_by_path: dict[Path, ClassNames | None] = {}
    for path in files:
        with parsed.collect_errors(path):
            if is_class_list(path) and config_names:  # it is only compared, so a title cannot shift the ids
                names = read_class_list(path)
                has_same_order = [name for name in names.values() if name in config_names.values()] == [
                    config_names[class_id] for class_id in sorted(config_names)
                ]
                is_annotated = has_same_order and any(name.startswith('#') for name in names.values())
                names_by_path[path] = None if is_annotated else names
            elif is_class_list(path):
                names_by_path[path] = read_class_ids(path)
            elif path.suffix in ('.yaml', '.yml') and not (config_names or path.is_relative_to(parsed.file_index.root)):
                config = read_yaml(path)  # of the enclosing dataset
                names_by_path[path] = parse_names(parsed, config, path) if isinstance(config, dict) else None
            elif path.name == 'notes.json' and 'categories' in read_text(path):  # Label Studio
                categories = read_json(path)[0]['categories']
                names = build_mapping(
                    [(int(parse_number(item['id'])), parse_text(item['name'])) for item in categories]
                )
                names_by_path[path] = names
                # Its classes.txt omits the ids, which differ from the line numbers if a label sets `category`.
                if list((names_by_path.get(path.with_name('classes.txt')) or {}).values()) == list(names.values()):
                    names_by_path[path.with_name('classes.txt')] = names
    lists = {path: names for path, names in names_by_path.items() if names}
    # A tool's default list, or LabelMe's with its reserved labels, does not define the ids.
    lists = {
        path: names
        for path, names in lists.items()
        if 'predefined' not in path.name.lower() and '__ignore__' not in names.values()
    } or ({} if config_names else lists)
    return dict(sorted(lists.items(), key=lambda item: item[0].name.lower() != 'classes.txt'))


def _select_names(parsed: ParsedAnnotations, names_by_path: dict[Path, ClassNames]) -> ClassNames:
    """Return the first of ``names_by_path``, and report each other one that contradicts it. A number is not a name."""
    (first_path, first_names), *others = names_by_path.items()
    for path, names in others:
        for class_id in sorted(names.keys() & first_names.keys()):
            keys = {normalize_class_name(name) for name in (names[class_id], first_names[class_id])} - {str(class_id)}
            if len(keys) > 1:
                message = (
                    f'names id {class_id} {names[class_id]!r}, but {parsed.file_index.get_name(first_path)} names it '
                    f'{first_names[class_id]!r}. Correct or remove the wrong file.'
                )
                parsed.add_problem('bad_label', path, message, fatal=True)
                break
    return first_names
