from dataclasses import replace

import numpy as np
import pytest

import mmagri
from mmagri.io.images import write_image


@pytest.mark.parametrize(('white_level', 'expected_count'), [(1023, 1), (4095, 0)])
def test_count_and_map_read_at_the_white_level_of_the_model(
    painted, paint, write_geotiff, tmp_path, white_level, expected_count
):
    image = (paint(200, 200, weed=[(90, 90, 100, 100)]) * (1023 / 255)).round().astype(np.uint16)
    model = painted()  # it detects only saturated colors
    model.info = replace(model.info, white_level=white_level)
    mosaic_path = write_geotiff(tmp_path / 'a.tif', image)
    write_image(tmp_path / 'a.png', image)
    for path in mosaic_path, tmp_path / 'a.png':
        assert mmagri.count(model, path, tile=128).count == expected_count
    result = mmagri.map(model, mosaic_path, target='weed', rate_l_ha=100, tile=128, out=tmp_path / 'map')
    assert result.targets == expected_count
