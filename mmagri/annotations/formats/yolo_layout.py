"""The class names, splits and keypoints of a YOLO dataset, from its config: a dataset YAML or ``obj.data``."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from mmagri.annotations.parsing.class_lists import read_class_ids
from mmagri.annotations.parsing.documents import (
    MAX_YAML_BYTES,
    LabelError,
    build_mapping,
    parse_number,
    parse_text,
    read_lines,
    read_text,
    read_yaml,
)
from mmagri.annotations.parsing.file_index import FileIndex
from mmagri.annotations.parsing.paths import filter_images, infer_split, list_files, split_path
from mmagri.annotations.parsing.records import ParsedAnnotations
from mmagri.core.errors import DataError
from mmagri.io.images import is_image

_SPLIT_KEYS = ('train', 'val', 'valid', 'validation', 'test')
_ROBOFLOW_SPLIT_PATH = re.compile(r'\.\./(train|valid|test)/images')


@dataclass
class YoloLayout:
    """The contents of a dataset config.

    Attributes:
        path: The config file, if there is one.
        names: Class names by id, if the config has them.
        images_by_split: The image files of each split.
        keypoint_dims: Values per keypoint, 2 or 3. None without ``kpt_shape``.
    """

    path: Path | None = None
    names: dict[int, str] | None = None
    images_by_split: dict[str, list[Path]] = field(default_factory=dict)
    keypoint_dims: int | None = None


def read_layout(parsed: ParsedAnnotations) -> YoloLayout:
    """Read the dataset config, if there is one, and add its problems to ``parsed``."""
    file_index = parsed.file_index
    documents = file_index.parse_files(read_yaml, '.yaml', '.yml') | file_index.parse_files(
        _read_darknet_config, '.data'
    )
    configs = {
        path: {key.lower(): value for key, value in document.items()}
        for path, document in documents.items()
        if isinstance(document, dict)
    }
    configs = {path: config for path, config in configs.items() if _is_dataset_config(config)}
    if not configs:
        return YoloLayout(keypoint_dims=_find_inherited_keypoint_dims(file_index))
    path = _select_config(file_index, configs)
    config = configs[path]
    layout = YoloLayout(path, keypoint_dims=_get_keypoint_dims(config))
    with parsed.collect_errors(path):
        build_mapping([(key.lower(), value) for key, value in documents[path].items()])
        layout.names = parse_names(parsed, config, path)
        _parse_keypoint_schemas(parsed, config, layout.names or {})
        for key in _SPLIT_KEYS:
            value = config.get(key)
            for reference in map(parse_text, value if isinstance(value, list) else [value]):
                if reference not in ('', 'null', '~', 'None'):
                    _add_split(parsed, layout, path, key, reference, parse_text(config.get('path')))
    if not layout.images_by_split:  # the dataset was reorganized, and its files may still be matched by name
        parsed.problems = [
            replace(problem, fatal=False) if problem.kind == 'no_side' else problem for problem in parsed.problems
        ]
    return layout


def _get_keypoint_dims(config: Any) -> int | None:
    match config:
        case {'kpt_shape': shape}:
            return 2 if isinstance(shape, list) and shape[1:] == ['2'] else 3
    return None


def _parse_keypoint_schemas(parsed: ParsedAnnotations, config: dict[str, Any], names: dict[int, str]) -> None:
    """Read ``kpt_names``, which has a list for each class id, and ``flip_idx``, which all classes share."""
    keypoint_names = config.get('kpt_names') or {}
    flip_indices = [int(parse_number(index)) for index in config.get('flip_idx') or ()]
    for class_id, class_name in names.items() if 'kpt_shape' in config else ():
        schema = parsed.get_keypoint_schema(class_name)
        schema.flip_indices = flip_indices
        if isinstance(keypoint_names, dict):
            schema.add_names(map(parse_text, keypoint_names.get(str(class_id)) or keypoint_names.get(class_name) or ()))
        else:
            schema.add_names(map(parse_text, keypoint_names))


def _find_inherited_keypoint_dims(file_index: FileIndex) -> int | None:
    """Read ``kpt_shape`` from the enclosing dataset, if the input is a subdirectory such as ``valid``."""
    for path in file_index.dataset_root.glob('*.y*ml'):
        with suppress(LabelError):
            if keypoint_dims := _get_keypoint_dims(read_yaml(path)):
                return keypoint_dims
    return None


def _is_dataset_config(config: dict[str, Any]) -> bool:
    return 'names' in config or sum(isinstance(config.get(key), str | list) for key in _SPLIT_KEYS) >= 2


def _select_config(file_index: FileIndex, configs: dict[Path, Any]) -> Path:
    min_depth = min(len(path.parts) for path in configs)
    paths = [path for path in configs if len(path.parts) == min_depth]
    paths = [path for path in paths if path.stem in ('data', 'dataset')] or paths
    if len({path.parent for path in paths}) > 1 or any(configs[path] != configs[paths[0]] for path in paths):
        names = ', '.join(map(file_index.get_name, paths[:6]))
        raise DataError(f'{file_index.root} has several dataset configs ({names}). Pass one of them as the data.')
    return paths[0]


def _read_darknet_config(path: Path) -> dict[str, str]:
    assignments = (line.partition('=') for line in read_text(path, MAX_YAML_BYTES).splitlines())
    return build_mapping([(key.strip(), value.strip()) for key, sign, value in assignments if sign and '#' not in key])


def parse_names(parsed: ParsedAnnotations, config: dict[str, Any], config_path: Path) -> dict[int, str] | None:
    """Return the class names by id in ``config``, which was read from ``config_path``."""
    names = config.get('names')
    if not names:
        return None
    if isinstance(names, str):
        if (path := _resolve_path(parsed, config_path, names)) is None:
            raise LabelError(f'names must be a list or an existing file, got {names!r}. Write names: [crop, weed].')
        with parsed.collect_errors(path):
            return read_class_ids(path)
        return None
    if isinstance(names, dict):
        names = [names]
    is_numbered = all(isinstance(item, dict) for item in names)  # also "- 0: crop"
    items = [pair for item in names for pair in item.items()] if is_numbered else enumerate(names)
    names_by_id = build_mapping([(int(parse_number(key)), parse_text(name)) for key, name in items])
    if config.get('nc') and parse_number(config['nc']) != len(names_by_id):
        raise LabelError(f'nc is {config["nc"]}, but names has {len(names_by_id)} entries. Correct one of them.')
    return names_by_id


def _resolve_path(parsed: ParsedAnnotations, config_path: Path, reference: str, root: str = '') -> Path | None:
    """Resolve ``reference`` literally or, for a moved dataset, by its trailing components near ``config_path``."""
    base, components, root_components = config_path.parent, split_path(reference), split_path(root)
    reference, root = (os.path.expanduser(text.replace('\\', '/').replace('\0', '')) for text in (reference, root))
    candidates = [base / root / reference, base / reference]
    if _ROBOFLOW_SPLIT_PATH.fullmatch(reference):  # Roboflow's ../train is in the directory of the YAML
        candidates.insert(0, base.joinpath(*components[1:]))
    tails = [components[start:] for start in range(len(components)) if '..' not in components[start:]]
    # Without its split directory, a path would match the images of every split.
    candidates += [base.joinpath(*tail) for tail in tails if tail != ('images',) or not infer_split(*components)]
    candidates += [base.joinpath(*root_components[start:], *components) for start in range(len(root_components))]
    candidates += [
        base.parent / root / reference,
        base.parent.joinpath(*root_components[-1:], *components),
        base.parent / reference,
    ]
    matches = [Path(path) for path in map(os.path.normpath, candidates) if os.path.exists(path)]
    if matches and not matches[0].is_relative_to(base) and any(path.is_relative_to(base) for path in matches):
        directory = matches[0] if matches[0].is_dir() else matches[0].parent
        message = f'points to {directory}, which is used, although its own directory has a path of the same name.'
        parsed.add_problem('elsewhere', config_path, message)
    return matches[0] if matches else None


def _add_split(
    parsed: ParsedAnnotations, layout: YoloLayout, config_path: Path, key: str, reference: str, root: str
) -> None:
    split = infer_split(key) or key
    path = _resolve_path(parsed, config_path, reference, root)
    if path is None and (referenced_split := infer_split(*split_path(reference))):  # "val" for a directory "valid"
        candidates = (*config_path.parent.glob('*'), *config_path.parent.glob('images/*'))
        matches = [
            candidate
            for candidate in candidates
            if candidate.is_dir() and infer_split(candidate.name) == referenced_split
        ]
        path = matches[0] if len(matches) == 1 else None
    if path is None:
        # A mistyped path must not cause an automatic split. However, Roboflow lists splits that it did not export.
        fatal = split == 'train' or (split == 'val' and not _ROBOFLOW_SPLIT_PATH.fullmatch(reference))
        message = f'{key} is {reference!r}, which does not exist.{" Correct the path." * fatal}'
        parsed.add_problem('no_side', config_path, message, fatal)
        return
    if (path / 'images').is_dir():
        path /= 'images'
    images = filter_images(list_files(path), path) if path.is_dir() else _read_image_list(parsed, path, config_path)
    layout.images_by_split.setdefault(split, []).extend(images)


def _read_image_list(parsed: ParsedAnnotations, list_path: Path, config_path: Path) -> list[Path]:
    images = []
    resolved_directories: dict[tuple[str, ...], Path] = {}
    with parsed.collect_errors(list_path):
        for line in read_lines(list_path):
            *parents, name = split_path(line) or ('',)
            directory = resolved_directories.get(tuple(parents))
            path = directory / name if directory and os.path.isfile(directory / name) else None
            if path := path or _resolve_path(parsed, list_path, line) or _resolve_path(parsed, config_path, line):
                resolved_directories[tuple(parents)] = path.parent
                images.append(path)
            elif (
                len(
                    matches := parsed.file_index.resolve_references([(line, list_path)], infer_split(list_path.stem))[0]
                )
                == 1
            ):
                images += matches
            elif not line.startswith('#'):
                parsed.add_problem('no_image', list_path, f'lists {line!r}, which was not found.')
    return list(filter(is_image, images))


def list_label_directories(image_directory: Path) -> list[Path]:
    """Return the directories that may contain the labels of ``image_directory``, in order of priority."""
    components = image_directory.parts
    for index in reversed(range(len(components))):
        if components[index].lower() in ('images', 'jpegimages'):
            return [
                *(Path(*components[:index], name, *components[index + 1 :]) for name in ('labels', 'Labels')),
                image_directory,
            ]
    return [image_directory, image_directory / 'labels']
