import cv2
import numpy as np
import pytest

from mmagri.annotations.preparation import prepare_dataset
from mmagri.config.statistics import DatasetStatistics


@pytest.mark.parametrize(('tile_size', 'expected_size'), [(None, [0.1, 0.2]), (50, [0.4, 0.8])])
def test_box_sizes_are_relative_to_the_resized_edge(tmp_path, tile_size, expected_size):
    rng = np.random.default_rng(0)
    for split, rows in dict(train=['0 0.5 0.5 0.1 0.4'], val=['0 0.2 0.5 0.1 0.1', '0 0.7 0.5 0.1 0.1']).items():
        for subdirectory in ('images', 'labels'):
            (tmp_path / subdirectory / split).mkdir(parents=True)
        cv2.imwrite(str(tmp_path / 'images' / split / f'{split}.png'), rng.integers(0, 256, (100, 200, 3), np.uint8))
        (tmp_path / 'labels' / split / f'{split}.txt').write_text('\n'.join(rows))
    (tmp_path / 'data.yaml').write_text('train: images/train\nval: images/val\nnames: [crop]\n')

    statistics = DatasetStatistics.from_dataset(prepare_dataset(str(tmp_path)), tile_size)
    np.testing.assert_allclose(statistics.box_sizes, [expected_size], rtol=1e-5)
    assert (statistics.train_image_count, statistics.max_box_count, statistics.reported_split) == (1, 2, 'val')
