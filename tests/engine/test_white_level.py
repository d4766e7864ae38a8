from pathlib import Path

import cv2
import numpy as np

import mmagri
from mmagri.annotations.reader import read_dataset
from mmagri.datasets import image_cache
from mmagri.evaluation import predictions
from mmagri.io.images import read_image


def test_dark_frames_keep_the_dataset_scale_in_training_scoring_and_prediction(
    tiny_config, squares, tmp_path, monkeypatch
):
    data, expected, actual = squares(tmp_path / 'data', dict(train=2, val=2)), {}, []
    for image in read_dataset(data).images:  # a 14-bit camera; the dark frames alone would pass for 12 bits
        pixels = expected[image.path] = read_image(image.path) // (5 if image.path.stem.endswith('1') else 1)
        cv2.imwrite(str(image.path), (pixels * (16383 / 255)).round().astype(np.uint16))
    for module in image_cache, predictions:

        def record_image(path, *arguments, module=module):
            actual.append((module, path, pixels := read_image(path, *arguments)))
            return pixels

        monkeypatch.setattr(module, 'read_image', record_image)
    result = mmagri.train(tiny_config, data, epochs=1, batch_size=2, work_dir=tmp_path / 'run')
    assert {module for module, _, _ in actual} == {image_cache, predictions}
    model = mmagri.load_model(result.work_dir)
    actual += [(None, Path(str(item.source)), item.image) for item in mmagri.predict_stream(model, data / 'images')]
    assert model.info.white_level == 16383
    assert all(np.array_equal(pixels, expected[path]) for _, path, pixels in actual)
