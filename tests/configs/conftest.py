import shutil

import cv2
import pytest

from mmagri.synthetic import load_generated_dataset


@pytest.fixture(scope='session')
def create_two_image_dataset(tmp_path_factory):
    """Return a factory of YOLO datasets that train on ``copies`` of two synthetic images and validate on both."""

    def create_dataset(copies=1, size=320, classes=('crop',)):
        directory = tmp_path_factory.mktemp('dataset')
        for index, image in enumerate(load_generated_dataset('generated:train=2,val=0,test=0').images):
            pixels = cv2.resize(cv2.imread(str(image.path)), (size, size), interpolation=cv2.INTER_AREA)
            top_left, bottom_right = image.boxes_xyxy[:, :2] / image.width, image.boxes_xyxy[:, 2:] / image.width
            rows = [
                f'{row % len(classes)} {x} {y} {width} {height}\n'
                for row, ((x, y), (width, height)) in enumerate(
                    zip((top_left + bottom_right) / 2, bottom_right - top_left, strict=True)
                )
            ]
            for split, count in (('train', copies), ('val', 1)):
                for subdirectory in ('images', 'labels'):
                    (directory / subdirectory / split).mkdir(parents=True, exist_ok=True)
                for copy in range(count):
                    cv2.imwrite(str(directory / 'images' / split / f'{index}_{copy}.jpg'), pixels)
                    (directory / 'labels' / split / f'{index}_{copy}.txt').write_text(''.join(rows))
        (directory / 'data.yaml').write_text(f'train: images/train\nval: images/val\nnames: [{", ".join(classes)}]\n')
        return directory

    return create_dataset


@pytest.fixture
def work_dir(tmp_path):
    """A work dir that is deleted after the test, because a large model writes a gigabyte of checkpoints."""
    yield tmp_path / 'run'
    shutil.rmtree(tmp_path / 'run', ignore_errors=True)


@pytest.fixture(scope='session')
def low_cost_roi_options():
    """Config overrides that reduce the number and size of Faster R-CNN's RoIs."""
    return {
        'model.train_cfg.rcnn.sampler.num': 16,
        'model.train_cfg.rcnn.sampler.pos_fraction': 0.5,
        'model.test_cfg.rpn.max_per_img': 50,
        'model.roi_head.bbox_roi_extractor.roi_layer.output_size': 4,
        'model.roi_head.bbox_head.roi_feat_size': 2,
    }
