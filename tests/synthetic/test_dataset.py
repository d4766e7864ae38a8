import cv2
import numpy as np
import pytest

from mmagri.annotations.reader import read_dataset
from mmagri.core.errors import DataError
from mmagri.evaluation.metrics import evaluate_detections
from mmagri.io.images import read_image
from mmagri.structures.detections import Detections
from mmagri.synthetic import is_generated, load_generated_dataset
from mmagri.synthetic.dataset import render_dataset_image


def test_is_generated_distinguishes_names_from_paths():
    assert is_generated('generated') and is_generated('generated:seed=2')
    assert not is_generated('generated_photos') and not is_generated('./generated')


@pytest.mark.parametrize('settings', ['trian=3', 'train=-1', 'train=1e3', 'val=200000', 'train=0,val=0,test=0'])
def test_rejects_invalid_settings(settings):
    with pytest.raises(DataError, match=settings):
        load_generated_dataset(f'generated:{settings}')


def test_image_is_determined_by_seed_split_and_index():
    first = render_dataset_image(0, 'train', 0)
    np.testing.assert_array_equal(first.image, render_dataset_image(0, 'train', 0).image)
    assert first.boxes_xyxy[1].tolist() == [544, 540, 619, 616]  # if this moves, raise the renderer's version
    for other in (
        render_dataset_image(0, 'val', 0),
        render_dataset_image(0, 'test', 0),
        render_dataset_image(1, 'train', 0),
        render_dataset_image(0, 'train', 1),
    ):
        assert cv2.absdiff(first.image, other.image).mean() > 10


def test_dataset_is_rendered_once_as_valid_yolo_data():
    dataset = load_generated_dataset('generated:train=3,val=2,test=0,seed=5')
    assert dataset.generated and [len(dataset.get_split(split)) for split in dataset.splits] == [3, 2]
    file = dataset.images[0].path
    written = file.stat().st_mtime_ns
    assert load_generated_dataset('generated:seed=5,test=0,val=2,train=3').images[0].path.stat().st_mtime_ns == written
    as_yolo = {image.path: image.boxes_xyxy for image in read_dataset(file.parents[2]).images}
    for image in dataset.images:
        np.testing.assert_allclose(as_yolo[image.path], image.boxes_xyxy, atol=0.01)
    np.testing.assert_array_equal(dataset.images[0].boxes_xyxy, render_dataset_image(5, 'train', 0).boxes_xyxy)


def test_color_threshold_baseline_scores_below_half():
    dataset = load_generated_dataset('generated:train=0,val=0,test=30')
    greens = [read_image(image.path).astype(np.int16) @ np.int16([-1, 2, -1]) for image in dataset.images]
    scores = []
    for threshold in 20, 50, 80:
        blobs = [cv2.connectedComponentsWithStats(np.uint8(green > threshold))[2][1:] for green in greens]
        for min_area in 200, 1500, 3000:
            detections = [
                Detections(np.c_[b[:, :2], b[:, :2] + b[:, 2:4]], b[:, 4] / 640**2, np.zeros(len(b), int), ('crop',))
                for b in (stats[stats[:, 4] >= min_area].astype(float) for stats in blobs)
            ]
            scores.append(evaluate_detections(dataset.images, dataset.classes, detections).mAP50)
    assert 0.15 < max(scores) < 0.5
