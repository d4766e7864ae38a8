"""Index the files of a dataset, and resolve the image references in its labels."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from xml.etree.ElementTree import Element

from mmagri.annotations.parsing.documents import LabelError, read_json, read_text, read_xml
from mmagri.annotations.parsing.paths import (
    SPLIT_BY_TOKEN,
    filter_images,
    infer_split,
    list_files,
    normalize_file_name,
    split_path,
    tokenize_name,
)
from mmagri.annotations.parsing.tables import Table, read_table
from mmagri.io.images import IMAGE_SUFFIXES, is_image

_IMAGE_TOKEN = re.compile(r'(image|img|photo|picture|frame|jpe?g|png|rgb)s?')
_LABEL_TOKEN = re.compile(r'(label|annotation|annot|ann|xml|txt|json|yolo|voc|vgg|labelme)s?')
_DATASET_SUBDIRECTORY = re.compile(r'images|labels|obj(_\w+_data)?|(train|val|valid|validation|test)\d*', re.IGNORECASE)
_UPLOAD_PREFIX = re.compile(r'^[0-9a-f]{8}(-|__)')  # Label Studio adds it to each uploaded file name
_MAX_UNINDEXED_CANDIDATES = 8
_SAMPLE_FILE_COUNT, _SAMPLE_LENGTH = 5, 400

type _MatchScore = tuple[float, ...]


class FileIndex:
    """The files of a dataset. Each label file is parsed at most once, for all formats.

    Args:
        path: A dataset directory, or a single annotation file.

    Attributes:
        annotation_file: ``path`` if it is a file, otherwise None.
        root: ``path``, or the parent directory of ``annotation_file``.
        parse_errors: The error message for each file that could not be parsed.
        claimed_directories: The directories whose text files a reader has recognized, which later readers skip.
        find_images: Returns the images with a file name or stem. Falls back to other image suffixes.
    """

    def __init__(self, path: Path) -> None:
        self.annotation_file = None if path.is_dir() else path
        self.root = path.parent if self.annotation_file else path
        self.parse_errors: dict[Path, str] = {}
        self.claimed_directories: set[Path] = set()
        self.find_images = cache(self._find_images)
        self._directory_keys: dict[Path, tuple[str, ...]] = {}
        self._candidate_indexes: dict[str, dict[Any, list[Path]]] = {}

    @cached_property
    def files(self) -> list[Path]:
        """Every file below ``root``."""
        return list_files(self.root)

    @cached_property
    def json_documents(self) -> list[tuple[Path, Any]]:
        """Every JSON document, with its path."""
        documents_by_path = self.parse_files(_read_json_without_image_data, '.json')
        return [(path, document) for path, documents in documents_by_path.items() for document in documents]

    @cached_property
    def xml_documents(self) -> dict[Path, Element]:
        """The root element of every XML file."""
        return self.parse_files(read_xml, '.xml')

    @cached_property
    def tables(self) -> dict[Path, Table]:
        """Every CSV and TSV file."""
        return self.parse_files(read_table, '.csv', '.tsv')

    @cached_property
    def text_samples(self) -> dict[Path, list[str]]:
        """For each directory, the start of its first non-empty text files that are named after an image."""
        samples: dict[Path, list[str]] = defaultdict(list)
        for path in self.list_label_files('.txt'):
            if len(samples[path.parent]) < _SAMPLE_FILE_COUNT and (not self.images or self.find_images(path.stem)):
                with suppress(LabelError):  # reported by the reader of the directory
                    samples[path.parent] += filter(None, [read_text(path).lstrip()[:_SAMPLE_LENGTH]])
        return samples

    @cached_property
    def images(self) -> list[Path]:
        """The images below ``root`` or, if it contains only labels, in the sibling image directories."""
        images = filter_images(self.files, self.root)
        if images or not (self.annotation_file or self._is_label_directory(self.root)):
            return images
        parent = self.root.parent.parent if self._is_label_directory(self.root.parent) else self.root.parent
        for path in sorted(parent.iterdir()):
            if is_image(path):
                images.append(path)
            elif path.is_dir() and (
                infer_split(path.name) or any(map(_IMAGE_TOKEN.fullmatch, tokenize_name(path.name)))
            ):
                images += filter_images(list_files(path), path)
        return images

    @cached_property
    def dataset_root(self) -> Path:
        """``root``, or the enclosing dataset if ``root`` is a subdirectory such as ``valid`` or ``labels/val``."""
        directory = self.root
        while len(directory.parts) > len(self.root.parts) - 2 and _DATASET_SUBDIRECTORY.fullmatch(directory.name):
            directory = directory.parent
        return directory

    def list_label_files(self, *suffixes: str) -> list[Path]:
        """Return the candidate label files that have one of the lowercase ``suffixes``."""
        paths = [self.annotation_file] if self.annotation_file else self.files
        return [path for path in paths if path.suffix.lower() in suffixes]

    def parse_files[T](self, parse: Callable[[Path], T], *suffixes: str) -> dict[Path, T]:
        """Call ``parse`` on each label file with one of ``suffixes``, and record failures in ``parse_errors``."""
        documents = {}
        for path in self.list_label_files(*suffixes):
            try:
                documents[path] = parse(path)
            except LabelError as error:
                self.parse_errors[path] = str(error)
        return documents

    def get_name(self, path: Path) -> str:
        """Return ``path`` relative to ``root``, with forward slashes."""
        text, prefix = str(path), f'{self.root}{os.sep}'
        text = text[len(prefix) :] if text.startswith(prefix) else os.path.relpath(path, self.root)
        # Names extracted from a Windows archive may not be UTF-8, and must be escaped to be printable.
        return os.fsencode(text.replace(os.sep, '/')).decode(errors='backslashreplace').replace('\\x', '%')

    def get_split(self, path: Path, use_file_name: bool = False) -> str | None:
        """Infer the split of ``path`` from its directories. With ``use_file_name``, its file name has priority."""
        return infer_split(*self.get_name(path).split('/')[: None if use_file_name else -1])

    def get_label_file_split(self, path: Path) -> str | None:
        """Infer the split of the label file ``path``. Its file name is used unless it is named after an image."""
        return self.get_split(path, use_file_name=not self.find_images(path.stem))

    def get_directory_key(self, directory: Path) -> tuple[str, ...]:
        """Return the tokens of ``directory`` without content types, so ``a/images`` and ``a/labels`` are equal."""
        if directory not in self._directory_keys:
            self._directory_keys[directory] = tuple(
                SPLIT_BY_TOKEN.get(token, token)
                for token in tokenize_name(self.get_name(directory))
                if not (_IMAGE_TOKEN.fullmatch(token) or _LABEL_TOKEN.fullmatch(token))
            )
        return self._directory_keys[directory]

    def get_image_reference(self, label_path: Path, recorded_path: str | None) -> str:
        """Return the image reference of a per-image label file.

        Args:
            label_path: The label file. Its stem has priority, because renaming files leaves ``recorded_path`` stale.
            recorded_path: The image path stored in the label file.
        """
        name = (split_path(recorded_path or '') or ('',))[-1]
        if recorded_path and name:
            has_same_stem = normalize_file_name(os.path.splitext(name)[0]) == normalize_file_name(label_path.stem)
            if (has_same_stem and Path(name).suffix.lower() in IMAGE_SUFFIXES) or (
                not self.find_images(label_path.stem) and self.find_images(name)
            ):
                return recorded_path
        return label_path.stem

    def resolve_references(self, references: Sequence[tuple[str, Path]], split: str | None = None) -> list[list[Path]]:
        """Find the images that one label file, or one directory of label files, refers to.

        Cameras reuse file names, so candidates are ranked by the directories in the reference, then by proximity to the
        label file. If an image is missing from the directory of the other matches, a same-named image elsewhere is not
        substituted.

        Args:
            references: Pairs of an image path as written in the labels, and the label file.
            split: The split of the labels, if known.

        Returns:
            The best candidates for each reference: none, one, or several with equal scores.
        """
        parsed = [(split_path(reference), label_path) for reference, label_path in references]
        matches = [self._rank_candidates(components, label_path, split) for components, label_path in parsed]
        best_scores: dict[tuple[str, ...], _MatchScore] = {}
        for (components, _), (score, _) in zip(parsed, matches, strict=True):
            best_scores[components[:-1]] = max(score, best_scores.get(components[:-1], score))
        return [
            images
            if score == best_scores[components[:-1]] or self._are_below_label_directory(images, label_path)
            else []
            for (components, label_path), (score, images) in zip(parsed, matches, strict=True)
        ]

    @cached_property
    def _images_by_stem(self) -> dict[str, list[Path]]:
        images_by_stem = defaultdict(list)
        for path in self.images:
            images_by_stem[normalize_file_name(path.stem)].append(path)
        return images_by_stem

    @cached_property
    def _has_multiple_splits(self) -> bool:
        return len({self.get_split(path) for path in self.images} - {None}) > 1

    def _is_label_directory(self, directory: Path) -> bool:
        return any(map(_LABEL_TOKEN.fullmatch, tokenize_name(directory.name))) or (
            directory == self.root and bool(infer_split(directory.name)) and self._is_label_directory(directory.parent)
        )

    def _find_images(self, name: str) -> list[Path]:
        for spelling in (name, _UPLOAD_PREFIX.sub('', unquote(name))):
            stem, suffix = os.path.splitext(normalize_file_name(spelling))
            images = self._images_by_stem.get(stem + suffix, [])
            if suffix in IMAGE_SUFFIXES:
                stem_matches = self._images_by_stem.get(stem, [])
                images = [path for path in stem_matches if path.suffix.lower() == suffix] or images or stem_matches
            if images:
                return images
        return []

    def _are_below_label_directory(self, images: Iterable[Path], label_path: Path) -> bool:
        label_key = self.get_directory_key(label_path.parent)
        return all(self.get_directory_key(path.parent)[: len(label_key)] == label_key for path in images)

    def _select_candidates(self, components: Sequence[str], label_path: Path) -> list[Path]:
        """Narrow down the same-named images. Ranking all is quadratic if every directory has a ``frame_001``."""
        name = components[-1]
        images = self.find_images(name)
        if len(images) <= _MAX_UNINDEXED_CANDIDATES:
            return images
        if name not in self._candidate_indexes:
            candidate_index = self._candidate_indexes[name] = defaultdict(list)
            for path in images:
                for depth in range(4):
                    parents = tuple(map(normalize_file_name, path.parts[-1 - depth : -1]))
                    candidate_index[parents, None].append(path)
                    candidate_index[parents, self.get_directory_key(path.parent)].append(path)
        keys = (
            (tuple(map(normalize_file_name, components[-1 - depth : -1])), directory_key)
            for depth in reversed(range(4))
            for directory_key in (self.get_directory_key(label_path.parent), None)
        )
        return next(filter(None, map(self._candidate_indexes[name].get, keys)))

    def _rank_candidates(
        self, components: Sequence[str], label_path: Path, split: str | None
    ) -> tuple[_MatchScore, list[Path]]:
        """Return the best directory score for one reference, and the images that rank first."""
        if not components:
            return (), []
        label_key = self.get_directory_key(label_path.parent)
        hint_tokens = {*label_key, *tokenize_name(label_path.stem), split}
        images_by_score = defaultdict(list)
        for path in self._select_candidates(components, label_path):
            directory = path.parent
            common_depth = _count_common_suffix(components[:-1], directory.parts)
            if split and not common_depth and self.get_split(path) not in (None, split) and self._has_multiple_splits:
                continue
            image_key = self.get_directory_key(directory)
            tokens = set(image_key)
            directory_score = common_depth, image_key == label_key, len(tokens.intersection(label_key))
            is_exact_name = components[-1] in (path.name, path.stem)
            tiebreak = tokens <= hint_tokens, len(tokens & hint_tokens), is_exact_name, directory == label_path.parent
            images_by_score[directory_score, tiebreak].append(path)
        if not images_by_score:  # the reference may be a valid path outside the indexed directories
            literal_paths = Path(os.path.normpath(label_path.parent / '/'.join(components))), Path('/', *components)
            images = [path for path in literal_paths if is_image(path) and os.path.isfile(path)]
            return ((len(components),), images[:1]) if images and len(components) > 1 else ((), [])
        best_score = max(images_by_score)
        return best_score[0], images_by_score[best_score]


def _read_json_without_image_data(path: Path) -> list[Any]:
    """Replace LabelMe's embedded image by a flag, because the images of a whole dataset do not fit in memory."""
    documents = read_json(path)
    for document in documents:
        if isinstance(document, dict) and 'imageData' in document:
            document['imageData'] = bool(document['imageData'])
    return documents


def _count_common_suffix(first: Sequence[str], second: Sequence[str]) -> int:
    """Count the trailing components that two paths have in common."""
    count = 0
    for first_name, second_name in zip(reversed(first), reversed(second), strict=False):
        if normalize_file_name(first_name) != normalize_file_name(second_name):
            break
        count += 1
    return count
