from dataclasses import replace

import pytest

from mmagri.deploy.frames import fit_to_frames, warn_about_scale
from mmagri.inference.windows import plan_windows, select_typical_size
from mmagri.structures.model_info import ModelInfo

INFO = ModelInfo('tiled', ('weed',), (256, 256), 32, tile_size=512)


@pytest.mark.parametrize(
    ('image_size', 'expected_size', 'window_count'), [((720, 1280), (384, 640), 1), ((3648, 5472), (992, 1024), 6)]
)
def test_export_has_the_windows_of_its_checkpoint(image_size, expected_size, window_count):
    info, scaled_size = fit_to_frames(INFO, image_size), (image_size[0] // 2, image_size[1] // 2)
    assert (info.input_size, info.tile_size, info.scale) == (expected_size, 512, 0.5)
    layout = plan_windows(info, scaled_size, accepts_any_size=False)
    assert layout == plan_windows(INFO, scaled_size, accepts_any_size=True)
    assert len(layout.tops) * len(layout.lefts) == window_count
    assert ModelInfo.from_dict(info.to_dict()) == info


def test_typical_size_ignores_a_rare_large_image():
    assert select_typical_size(INFO, [(720, 1280)] * 50 + [(2000, 2000), (480, 640)]) == (720, 1280)


@pytest.mark.parametrize(('input_size', 'has_warning'), [((384, 640), False), ((192, 320), True)])
def test_whole_frame_at_another_scale_names_the_size_that_keeps_it(caplog, input_size, has_warning):
    warn_about_scale(INFO.with_input_size(input_size), (720, 1280))
    assert ('--img-size 384 640' in caplog.text) is has_warning


def test_whole_image_model_keeps_the_scale_of_its_longer_edge():
    info = fit_to_frames(replace(INFO, tile_size=None), (720, 1280))
    assert (info.input_size, info.get_scale((1280, 720))) == ((160, 256), 0.2)
