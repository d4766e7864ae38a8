"""Detect in several views of each image, and fuse the results."""

from collections.abc import Sequence

import numpy as np

from mmagri.core.prefetch import prefetch_items
from mmagri.core.progress import track_progress
from mmagri.evaluation.predictions import get_required_long_edge
from mmagri.inference.predictor import Predictor
from mmagri.io.images import read_image
from mmagri.labeling.candidates import MIN_SCORE, Candidates, fuse_detections, get_pixel_size
from mmagri.structures.classes import normalize_class_name
from mmagri.structures.dataset import AnnotatedImage
from mmagri.structures.detections import Detections

_FLIPS = np.array([(1, 1), (-1, 1), (1, -1), (-1, -1)])  # the x and y step of each view
_MIN_DETECTION_LIMIT, _DETECTIONS_PER_BOX = 300, 10  # in one view


def predict_candidates(
    predictor: Predictor,
    images: Sequence[AnnotatedImage],
    classes: Sequence[str],
    zooms: Sequence[float] = (1, 1, 1, 1),
    box_density: float = 0,
) -> tuple[list[Candidates], list[float]]:
    """Detect in four mirrored views of each of ``images``, at ``zooms`` times the model's own scale.

    The detection limit follows from an image's boxes or, if that is higher, from ``box_density`` boxes per pixel.

    Returns:
        For each image, its candidates with the scores of ``classes``, and the size of a network pixel in it.
    """
    predictor = predictor.without_detection_limit(separate_classes=True)
    info, long_edge = predictor.info, get_required_long_edge(predictor.info)
    label_by_key = {normalize_class_name(name): label for label, name in enumerate(classes)}
    new_labels = np.array([label_by_key.get(normalize_class_name(name), -1) for name in info.classes])
    pixel_sizes, candidates = [get_pixel_size(info, image) for image in images], []
    arrays = prefetch_items(read_image(image.path, long_edge, info.white_level) for image in images)
    for pixels, image, pixel_size in zip(
        track_progress(arrays, 'Detecting', len(images)), images, pixel_sizes, strict=True
    ):
        is_kept = image.get_labeled_mask(info.classes) & (new_labels >= 0)
        tile_size = info.tile_size or max(pixels.shape[:2])
        box_count = max(len(image.labels), round(box_density * image.width * image.height))
        limit, views = max(_MIN_DETECTION_LIMIT, _DETECTIONS_PER_BOX * box_count), []
        for steps, zoom in zip(_FLIPS, zooms, strict=True):
            view_predictor = predictor if zoom == 1 else predictor.with_tile_size(round(tile_size / zoom))
            detections = view_predictor(np.ascontiguousarray(pixels[:: steps[1], :: steps[0]]), MIN_SCORE)
            detections = detections[is_kept[detections.labels]]
            detections = detections[np.argsort(-detections.scores, kind='stable')[:limit]]
            corners = detections.boxes_xyxy.reshape(-1, 2, 2) / pixels.shape[1::-1] * steps + (steps < 0)
            boxes_xyxy = (np.sort(corners, axis=1) * (image.width, image.height)).reshape(-1, 4)
            views.append(Detections(boxes_xyxy, detections.scores, new_labels[detections.labels], tuple(classes)))
        candidates.append(fuse_detections(views, pixel_size))
    return candidates, pixel_sizes
