"""Compare an export's output with its checkpoint's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mmagri.core.errors import ModelError
from mmagri.core.logging import logger
from mmagri.inference.postprocessing import cxcywh_to_xyxy
from mmagri.structures.boxes import clip_boxes
from mmagri.structures.detections import Detections
from mmagri.structures.results.export import BoxAgreement, ParityReport

_MIN_COMPARED_BOXES = 10  # per image, plus any others above the model's threshold
_SCORE_EPSILON = 1e-5  # a runtime's sigmoid is exact to about 1e-7


@dataclass(frozen=True)
class Tolerance:
    """The allowed difference between an export and its checkpoint.

    Attributes:
        box: The maximum edge displacement, as a fraction of the box's longer edge, which counts as at least 32 px.
        score: The maximum relative score difference.
        agreement: The minimum fraction of compared boxes within both.
        map_warning: The change in mAP50-95 above which a warning is logged.
        map_failure: The loss of mAP50-95 above which the export is discarded.
    """

    box: float
    score: float
    agreement: float
    map_warning: float
    map_failure: float


FLOAT32_TOLERANCE = Tolerance(box=0.002, score=0.005, agreement=0.95, map_warning=0.002, map_failure=0.01)
# For INT8 and bfloat16.
REDUCED_PRECISION_TOLERANCE = Tolerance(box=0.2, score=0.5, agreement=0.6, map_warning=0.01, map_failure=0.1)


def compare_boxes(
    expected: Sequence[Detections],
    outputs: Sequence[np.ndarray],
    input_size: tuple[int, int],
    threshold: float,
    tolerance: Tolerance,
) -> BoxAgreement:
    """Match the checkpoint's best boxes to the export's raw output, which ties in NMS do not affect.

    The export's best score in an image must also match the checkpoint's, so it cannot pass by detecting everything.

    Args:
        expected: The checkpoint's detections on each letterboxed image, best first, down to any score.
        outputs: The export's (4 + classes, anchors) for each image.
        input_size: The network input's (height, width).
        threshold: The model's score threshold.
        tolerance: The limits within which two boxes agree.
    """
    height, width = input_size
    errors = []
    for detections, output in zip(expected, outputs, strict=True):
        if output.ndim != 2 or len(output) != 4 + len(detections.classes) or np.isnan(output).any():
            raise ModelError(f'The export returns NaN or the wrong shape, {output.shape}, so it was discarded.')
        boxes = clip_boxes(cxcywh_to_xyxy(output[:4]), width, height)
        best = detections[: max(_MIN_COMPARED_BOXES, int((detections.scores >= threshold).sum()))]
        for box, score, label in zip(clip_boxes(best.boxes_xyxy, width, height), best.scores, best.labels, strict=True):
            box_errors, score_errors = np.abs(boxes - box).max(axis=1), np.abs(output[4 + label] - score)
            allowed_px = tolerance.box * max(32, *(box[2:] - box[:2]))
            allowed_score = tolerance.score * score + _SCORE_EPSILON
            relative_errors = np.maximum(box_errors / allowed_px, score_errors / allowed_score)
            inflated = output[4:].max() > best.scores[0] + tolerance.score
            nearest = relative_errors.argmin()
            is_match = relative_errors[nearest] <= 1 and not inflated
            errors.append((box_errors[nearest], score_errors[nearest], is_match))
    if not errors:
        raise ModelError('The checkpoint has no detections at any score, so its export cannot be verified.')
    box_errors, score_errors, agrees = np.array(errors, dtype=float).T
    return BoxAgreement(
        images=len(outputs),
        boxes=len(errors),
        agreement=float(agrees.mean()),
        max_box_error_px=float(box_errors.max()),
        max_score_error=float(score_errors.max()),
    )


def validate_parity(parity: ParityReport, tolerance: Tolerance) -> None:
    """Raise ModelError if ``parity`` is outside ``tolerance``, and warn of a smaller change in mAP."""
    remedy = 'so it was discarded. Export in float32, or in another format.'
    if parity.agreement < tolerance.agreement:
        raise ModelError(
            f"The export reproduces only {parity.agreement:.0%} of the checkpoint's {parity.boxes} best boxes (edges "
            f'move by up to {parity.max_box_error_px:.3g} px, scores by {parity.max_score_error:.3g}), {remedy}'
        )
    before, after = parity.before.mAP50_95, parity.after.mAP50_95
    if before is None or after is None:
        return
    change = f'mAP50-95 changes from {before:.4f} to {after:.4f} in the export'
    if before - after > tolerance.map_failure:
        raise ModelError(f'{change}, {remedy}')
    if abs(before - after) > tolerance.map_warning:
        logger.warning(f'{change}, which is more than the usual {tolerance.map_warning}.')
