"""Checks that decode every image. They run only on a cache miss."""

import filecmp
import hashlib
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import compress
from typing import Any

import numpy as np

from mmagri.annotations.descriptors import read_and_describe_image
from mmagri.annotations.duplicates.conflicts import are_images_identical, find_copies, find_unmatched_boxes
from mmagri.annotations.duplicates.features import FEATURE_IMAGE_SIZE, ImageFeatures, extract_features
from mmagri.annotations.duplicates.layouts import are_thumbnails_aligned, match_layouts
from mmagri.annotations.duplicates.matching import align_images, match_near_duplicates
from mmagri.annotations.duplicates.objects import (
    are_regions_identical,
    compute_box_centers,
    find_similar_layouts,
    has_same_objects,
    has_same_objects_in_thumbnails,
    normalize_boxes,
    read_detail_image,
    transform_points,
)
from mmagri.annotations.duplicates.sources import group_by_source
from mmagri.core.errors import DataError
from mmagri.core.threads import map_in_threads
from mmagri.io.cache import get_or_compute_cached
from mmagri.io.images import read_image
from mmagri.structures.dataset import AnnotatedImage

type NamePair = tuple[str, str]

_DETAIL_CACHE_SIZE = 32  # images of up to 3 MB
# From this size, decoding costs several times as much as the descriptor that training and scoring need next.
_MIN_DESCRIBED_PIXELS = 4_000_000


class ImageScanner:
    """Find corrupt images and near-duplicates, identified by ``AnnotatedImage.name``.

    Args:
        images: Every image that a query may name.
    """

    def __init__(self, images: Sequence[AnnotatedImage]) -> None:
        self._images = {image.name: image for image in images}
        self._source_by_name = group_by_source(self._images)
        self._read_detail_image = lru_cache(_DETAIL_CACHE_SIZE)(read_detail_image)
        self._features: dict[str, ImageFeatures | str] = {}
        self._shares_objects: dict[frozenset[str], bool] = {}  # of each pair with the same texture

    def find_corrupt_images(self) -> dict[str, str]:
        """Return the decoding error of each corrupt image. Failures are always retried, as they may be transient."""
        failed_names = get_or_compute_cached(
            ('corrupt_images', list(self._images)),
            (image.path for image in self._images.values()),
            lambda: [
                name for name, result in self._get_features(list(self._images)).items() if isinstance(result, str)
            ],
        )
        return {name: error for name in failed_names if isinstance(error := _load_features(self._images[name]), str)}

    def find_near_duplicates(self, queries: Sequence[str], gallery: Sequence[str] | None = None) -> list[NamePair]:
        """Return pairs of a query image and a near-duplicate, or another augmentation of its source image.

        Args:
            queries: Image names.
            gallery: The names to search for each query's best match. If None, ``queries`` are matched with each other.
        """
        if not queries or (gallery is not None and not gallery):
            return []
        search = partial(self._search_gallery, queries, gallery)
        pairs = self._search_cached(('near_duplicate_pairs', queries, gallery), [*queries, *(gallery or ())], search)
        name_by_source = {self._source_by_name.get(name): name for name in gallery or queries}
        matched_names, matched_pairs = {query for query, _ in pairs}, set(map(frozenset, pairs))
        for query in filter(self._source_by_name.__contains__, queries):
            match = name_by_source.get(self._source_by_name[query], query)
            if match != query and not (query in matched_names if gallery else {query, match} in matched_pairs):
                pairs.append((query, match))
        return pairs

    def find_label_conflicts(self, names: Sequence[str]) -> list[NamePair]:
        """Return the pairs among ``names`` that are copies of one image, but have different classes or boxes."""

        def search_conflicts() -> list[NamePair]:
            valid_names, features = self._select_valid(names)
            return sorted(
                (valid_names[min(first, second)], valid_names[max(first, second)])
                for first, second, transform in find_copies([item.thumbnail for item in features])
                if self._has_label_conflict(valid_names[first], valid_names[second], transform)
            )

        return self._search_cached(('label_conflicts', names), names, search_conflicts)

    def find_identical_images(self, names: Sequence[str], is_candidate: Callable[[str, str], bool]) -> list[NamePair]:
        """Return the pairs among ``names`` that are equal but for re-encoding and resizing, if ``is_candidate``."""
        valid_names, features = self._select_valid(names)
        pairs = [
            (valid_names[first], valid_names[second])
            for first, second, transform in find_copies([item.thumbnail for item in features])
            if np.array_equal(transform, np.eye(3)) and is_candidate(valid_names[first], valid_names[second])
        ]

        def is_identical(pair: NamePair) -> bool:
            first, second = (self._images[name].path for name in pair)
            return filecmp.cmp(first, second, shallow=False) or are_images_identical(
                self._read_detail_image(first), self._read_detail_image(second)
            )

        return list(compress(pairs, map_in_threads(is_identical, pairs, 'Comparing copies')))

    def _search_cached(self, key: Any, names: Sequence[str], search: Callable[[], list[NamePair]]) -> list[NamePair]:
        images, label_hash = [self._images[name] for name in names], hashlib.sha256()
        for image in images:
            label_hash.update(b'|' + image.boxes_xyxy.tobytes() + image.labels.tobytes() + image.ignored.tobytes())
        pairs = get_or_compute_cached((key, label_hash.hexdigest()), (image.path for image in images), search)
        return [(first, second) for first, second in pairs]

    def _search_gallery(self, queries: Sequence[str], gallery: Sequence[str] | None) -> list[NamePair]:
        query_names, query_features = self._select_valid(queries)
        gallery_names, gallery_features = self._select_valid(gallery or queries)
        background_transforms: dict[int, np.ndarray] = {}  # by query, to a candidate that shares only its background

        def verify_pair(query: int, candidate: int) -> bool:
            features, names = (
                (query_features[query], gallery_features[candidate]),
                (query_names[query], gallery_names[candidate]),
            )
            if names[0] == names[1] or (transform := align_images(*features, background_transforms.get(query))) is None:
                return False
            if (key := frozenset(names)) not in self._shares_objects:
                self._shares_objects[key] = self._compare_objects(names, features, transform)
            if not self._shares_objects[key]:
                background_transforms.setdefault(query, transform)
            return self._shares_objects[key]

        pairs = match_near_duplicates(query_features, gallery_features if gallery else None, verify_pair)
        # The features of a static background do not rank a true duplicate first, but the layout of its boxes does.
        if indices := sorted(background_transforms.keys() - {query for query, _ in pairs}):
            centers = {name: compute_box_centers(normalize_boxes(image)) for name, image in self._images.items()}
            layouts = [transform_points(centers[query_names[index]], background_transforms[index]) for index in indices]
            layout_matches = find_similar_layouts(layouts, [centers[name] for name in gallery_names])
            for query, candidates in zip(indices, layout_matches, strict=True):
                match = next((candidate for candidate in candidates if verify_pair(query, candidate)), None)
                if match is not None and (gallery or (match, query) not in pairs):
                    pairs.append((query, match))
        matched_queries, matched_pairs = {query for query, _ in pairs}, set(pairs)
        for query, match, transform in match_layouts(
            *([self._images[name] for name in names] for names in (query_names, gallery_names))
        ):
            is_known = query in matched_queries if gallery else {(query, match), (match, query)} & matched_pairs
            if not is_known and self._verify_layout_match(query_names[query], gallery_names[match], transform):
                pairs.append((query, match))
                matched_queries.add(query)
                matched_pairs.add((query, match))
        return [(query_names[query], gallery_names[match]) for query, match in sorted(pairs, key=lambda pair: pair[0])]

    def _verify_layout_match(self, first_name: str, second_name: str, transform: np.ndarray) -> bool:
        """Equal layouts may be a grid or a template, so the whole images and the objects must both correlate."""
        _, (first, second) = self._select_valid([first_name, second_name])
        images = self._images[first_name], self._images[second_name]
        return (
            self._shares_objects.get(frozenset((first_name, second_name)), True)
            # A rig may stay where it is while the trap or tray on it moves.
            and any(are_thumbnails_aligned(first.thumbnail, second.thumbnail, item) for item in (transform, np.eye(3)))
            and are_regions_identical(
                [self._read_detail_image(image.path) for image in images],
                [normalize_boxes(image) for image in images],
                transform,
            )
        )

    def _compare_objects(self, names: NamePair, features: Sequence[ImageFeatures], transform: np.ndarray) -> bool:
        images = [self._images[name] for name in names]
        boxes = [normalize_boxes(image) for image in images]
        thumbnails = [np.dstack([item.thumbnail, item.chroma]) for item in features]
        return has_same_objects_in_thumbnails(thumbnails, boxes, transform) or has_same_objects(
            [self._read_detail_image(image.path) for image in images], boxes, transform
        )

    def _has_label_conflict(self, first_name: str, second_name: str, transform: np.ndarray) -> bool:
        first, second = self._images[first_name], self._images[second_name]
        boxes = (
            find_unmatched_boxes(first, second, transform),
            find_unmatched_boxes(second, first, np.linalg.inv(transform)),
        )
        # Equal thumbnails can hide small objects, so the labels conflict only if the pixels in those boxes are equal.
        return any(map(len, boxes)) and are_regions_identical(
            [self._read_detail_image(image.path) for image in (first, second)], boxes, transform
        )

    def _select_valid(self, names: Sequence[str]) -> tuple[list[str], list[ImageFeatures]]:
        features = {
            name: result for name, result in self._get_features(names).items() if isinstance(result, ImageFeatures)
        }
        return list(features), list(features.values())

    def _get_features(self, names: Sequence[str]) -> dict[str, ImageFeatures | str]:
        if images := {name: self._images[name] for name in names if name not in self._features}:
            self._features |= zip(
                images, map_in_threads(_load_features, images.values(), 'Checking images'), strict=True
            )
        return {name: self._features[name] for name in names}


def _load_features(image: AnnotatedImage) -> ImageFeatures | str:
    """Return the features of ``image``, or the error message if it cannot be decoded."""
    try:
        if image.width * image.height >= _MIN_DESCRIBED_PIXELS:
            return extract_features(read_and_describe_image(image.path))
        return extract_features(read_image(image.path, 2 * FEATURE_IMAGE_SIZE))
    except DataError as error:
        return str(error).removeprefix(f'{image.path} ')
