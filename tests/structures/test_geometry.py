import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmagri.structures.boxes import box_iou
from mmagri.structures.letterbox import Letterbox, resize_image


def test_iou_of_worked_pairs():
    boxes_xyxy = np.array([[2, 2, 12, 12], [20, 20, 30, 30], [5, 5, 5, 5]])
    assert box_iou(np.array([[0, 0, 10, 10]]), boxes_xyxy)[0] == pytest.approx([64 / 136, 0, 0])


def test_720p_frame_is_padded_to_a_square():
    letterbox = Letterbox.fit((720, 1280), (640, 640))
    assert letterbox.padding == (140, 140, 0, 0)
    assert letterbox.to_input(np.array([[0, 0, 1280, 720]])).tolist() == [[0, 140, 640, 500]]
    assert Letterbox.fit((720, 1280), (640, 640), centered=False).padding == (0, 280, 0, 0)


@given(st.tuples(st.integers(1, 700), st.integers(1, 700)), st.sampled_from([(64, 64), (96, 160)]), st.booleans())
def test_letterbox_maps_image_and_boxes_consistently_and_invertibly(size, input_size, centered):
    letterbox, full_box = Letterbox.fit(size, input_size, centered), np.array([[0, 0, size[1], size[0]]])
    letterboxed = letterbox.apply(np.zeros((*size, 3), np.uint8))
    rows, columns = np.nonzero(letterboxed[..., 0] == 0)
    assert letterboxed.shape == (*input_size, 3)
    assert letterbox.to_input(full_box)[0] == pytest.approx(
        [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    )
    assert letterbox.to_image(letterbox.to_input(full_box / 3)) == pytest.approx(full_box / 3, abs=1e-3)


def test_large_reduction_does_not_alias():
    stripes = np.zeros((900, 900, 3), np.uint8)
    stripes[:, ::2] = 200
    assert np.abs(resize_image(stripes, 100, 100).astype(int) - 100).max() <= 1
