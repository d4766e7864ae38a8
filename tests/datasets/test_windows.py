import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mmagri.datasets.windows import Window, compute_scaled_size
from mmagri.structures.letterbox import Letterbox

lengths = st.integers(1, 5000)


@given(st.tuples(lengths, lengths), lengths, lengths, st.integers(0, 2**31))
def test_rescaled_window_lies_inside_the_scaled_image(image_size, tile_size, input_size, seed):
    rng = np.random.default_rng(seed)
    corner = rng.integers(image_size)
    window = Window(*corner.tolist(), *(1 + rng.integers(image_size - corner)).tolist())
    height, width = scaled_size = compute_scaled_size(image_size, input_size, tile_size)
    scaled = window.rescale(image_size, scaled_size)
    assert 0 <= scaled.top < scaled.top + scaled.height <= height
    assert 0 <= scaled.left < scaled.left + scaled.width <= width


@given(st.tuples(lengths, lengths), lengths)
def test_default_window_is_the_letterboxed_image(image_size, input_size):
    scaled_size = compute_scaled_size(image_size, input_size, None)
    assert scaled_size == Letterbox.fit(image_size, (input_size, input_size)).scaled_size
    assert Window(0, 0, *image_size).rescale(image_size, scaled_size) == Window(0, 0, *scaled_size)
