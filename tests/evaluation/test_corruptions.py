import numpy as np
import pytest

from mmagri.evaluation.corruptions import CORRUPTIONS, SEVERITIES, evaluate_corruptions, read_corrupted_image
from mmagri.io.images import write_image
from tests.evaluation.builders import CLASSES, GreenPredictor, build_image


@pytest.fixture
def image(tmp_path):
    pixels = np.full((300, 400, 3), 60, np.uint8)
    pixels[100:200] = 200
    write_image(tmp_path / 'a.png', pixels)
    return build_image([], name='a.png', root=tmp_path)


@pytest.mark.parametrize('corruption', CORRUPTIONS)
def test_corruption_is_deterministic_and_increases_with_severity(image, corruption):
    arrays = [read_corrupted_image(image, 200, corruption, severity).astype(float) for severity in SEVERITIES]
    errors = [np.abs(array - arrays[0]).mean() for array in arrays]
    assert arrays[0].shape == (150, 200, 3)
    assert errors[0] < errors[1] < errors[2] < errors[3]
    np.testing.assert_array_equal(read_corrupted_image(image, 200, corruption, 'heavy'), arrays[3])


def test_strengths_match_documentation(image):
    def read_bright_rows(corruption):
        return read_corrupted_image(image, None, corruption, 'moderate')[120:180]

    assert read_bright_rows('noise').std() == pytest.approx(0.08 * 255, rel=0.03)
    assert read_bright_rows('low light').mean() == pytest.approx(200 / 16 ** (1 / 2.2), abs=1)
    assert read_bright_rows('fog').mean() == pytest.approx((200 + 0.85 * 255) / 2, abs=1.5)
    column = read_corrupted_image(image, None, 'blur', 'moderate')[:150, 0, 0]
    assert np.flatnonzero((column > 60) & (column < 200)).tolist() == list(range(95, 105))  # centered, 10 px long


def test_registered_corruption_is_evaluated_at_each_severity(tmp_path, monkeypatch):
    monkeypatch.setitem(CORRUPTIONS, 'shade', (lambda pixels, gain, rng: pixels * gain, (0.9, 0.7, 0.3)))
    pixels = np.zeros((96, 96, 3), np.uint8)
    pixels[32:64, 32:64, 1] = 200
    write_image(tmp_path / 'a.png', pixels)
    images = [build_image([32, 32, 64, 64], name='a.png', size=(96, 96), root=tmp_path)]
    by_severity = evaluate_corruptions(GreenPredictor(), images, CLASSES, 96)['shade']
    assert [by_severity[severity].mAP50 for severity in SEVERITIES] == [1, 1, 1, 0]
