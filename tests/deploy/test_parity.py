import numpy as np
import pytest

from mmagri.core.errors import ModelError
from mmagri.deploy.parity import FLOAT32_TOLERANCE, REDUCED_PRECISION_TOLERANCE, compare_boxes, validate_parity
from mmagri.structures.detections import Detections
from mmagri.structures.results.export import ModelMeasurement, ParityReport

EXPECTED = Detections(np.float32([[10, 10, 50, 30], [0, 60, 20, 100]]), np.float32([0.8, 0.4]), np.array([0, 1]), 'ab')
# The second box reaches past the image, where the checkpoint clips it.
OUTPUT = np.float32([[5, 30, 70], [80, 20, 70], [30, 40, 8], [40, 20, 8], [0, 0.8, 0], [0.4, 0, 0]])


def compare_perturbed(tolerance, row=0, anchor=0, change=0.0):
    output = OUTPUT.copy()
    output[row, anchor] += change
    return compare_boxes([EXPECTED], [output], (100, 100), 0.25, tolerance)


def test_same_boxes_in_any_order_agree():
    assert compare_perturbed(FLOAT32_TOLERANCE) == {
        'images': 1,
        'boxes': 2,
        'agreement': 1,
        'max_box_error_px': 0,
        'max_score_error': 0,
    }


@pytest.mark.parametrize(
    ('row', 'anchor', 'change', 'in_float', 'in_int8'),
    [(0, 1, 0.25, 0.5, 1), (0, 1, 12, 0.5, 0.5), (5, 0, 0.01, 0.5, 1), (5, 0, -0.3, 0.5, 0.5), (4, 2, 1.0, 0, 1)],
)
def test_agreement_falls_with_box_error_score_error_and_false_positive(row, anchor, change, in_float, in_int8):
    assert [
        compare_perturbed(tolerance, row, anchor, change)['agreement']
        for tolerance in (FLOAT32_TOLERANCE, REDUCED_PRECISION_TOLERANCE)
    ] == [in_float, in_int8]


def test_nan_is_an_error():
    with pytest.raises(ModelError, match='NaN'):
        compare_perturbed(REDUCED_PRECISION_TOLERANCE, 4, 2, np.nan)


def test_lost_accuracy_is_a_warning_and_then_an_error(capsys):
    def build_report(after):
        before, after = (ModelMeasurement(mAP50_95=value, latency_ms=1) for value in (0.4, after))
        agreement = compare_perturbed(REDUCED_PRECISION_TOLERANCE)
        return ParityReport(
            **agreement, data=None, split=None, generated=True, leaked_images=0, before=before, after=after
        )

    validate_parity(build_report(0.395), REDUCED_PRECISION_TOLERANCE)
    assert not capsys.readouterr().err
    validate_parity(build_report(0.38), REDUCED_PRECISION_TOLERANCE)
    assert 'from 0.4000 to 0.3800' in capsys.readouterr().err
    with pytest.raises(ModelError, match='discarded'):
        validate_parity(build_report(0.2), REDUCED_PRECISION_TOLERANCE)
