import io

import numpy as np
import pytest
from PIL import Image, ImageOps

from mmagri.annotations.orientation import get_orientation_matrix
from mmagri.annotations.preparation import prepare_for_scoring
from mmagri.annotations.reader import read_dataset
from mmagri.io.images import read_header
from tests.annotations.exports import (
    build_coco,
    build_images,
    build_labelme,
    render_soil,
)
from tests.annotations.queries import get_error_message, list_objects


def encode_oriented_jpeg(orientation):
    exif, buffer = Image.Exif(), io.BytesIO()
    exif[0x0112] = orientation
    Image.fromarray(render_soil(orientation)).save(buffer, 'jpeg', exif=exif)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ('recorded', 'boxes'),
    [((200, 100), [[20, 40, 80, 80], [120, 20, 160, 80]]), ((100, 200), [[40, 20, 80, 80], [40, 20, 80, 80]])],
)
def test_recorded_size_determines_coordinate_frame(create_dataset, recorded, boxes):
    """The image rotated by 90 degrees determines the frame of the image rotated by 180."""
    files = {
        'a.jpg': encode_oriented_jpeg(6),
        'a.json': build_labelme('b', imageWidth=recorded[0], imageHeight=recorded[1]),
    }
    images = prepare_for_scoring(
        create_dataset(files | {'b.jpg': encode_oriented_jpeg(3), 'b.json': build_labelme('b')})
    ).images
    assert [(image.width, image.height) for image in images] == [(100, 200), (200, 100)]
    assert [image.boxes_xyxy[0].tolist() for image in images] == boxes


@pytest.mark.parametrize(
    ('size', 'row'), [('0,0', '140,20,180,80'), ('0,0', '20,140,80,180'), ('200,100', '20,140,80,180')]
)
def test_box_extent_determines_coordinate_frame(create_dataset, size, row):
    table = f'file,width,height,xmin,ymin,xmax,ymax,label\na.jpg,{size},{row},weed'
    assert list_objects(read_dataset(create_dataset({'a.jpg': encode_oriented_jpeg(6), 'c.csv': table}))) == [
        [('weed', 20, 140, 80, 180)]
    ]


def test_rejects_size_mismatch_but_accepts_unknown_size(create_dataset):
    files = build_images() | {
        'a.json': build_labelme('a', imageWidth=0, imageHeight=None),
        'b.json': build_labelme('b', imageWidth=400),
    }
    message = get_error_message(create_dataset(files))
    assert '(1):\n  b.jpg: is 200x100, but its labels record 400x100' in message


@pytest.mark.parametrize('orientation', range(1, 9))
def test_orientation_matrix_matches_pillow(tmp_path, orientation):
    stored = Image.new('L', (7, 4))
    stored.putpixel((2, 1), 255)
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored.save(path := tmp_path / 'a.jpg', exif=exif, quality=100)
    with Image.open(path) as image:
        ((row, column),) = np.argwhere(np.array(ImageOps.exif_transpose(image)) > 128)
    assert (get_orientation_matrix(read_header(path)) @ (2.5, 1.5, 1)).tolist() == [column + 0.5, row + 0.5]


def test_polygons_and_keypoints_follow_exif_orientation(create_dataset):
    labels = build_coco('b', segmentation=[[40, 20, 80, 30, 50, 80]], keypoints=[60, 30, 2])
    instances = (
        read_dataset(create_dataset({'b.jpg': encode_oriented_jpeg(6), 'labels.json': labels})).images[0].instances
    )
    assert instances.boxes_xyxy.tolist() == [[20, 40, 80, 80]]
    assert instances.polygons[0][0].tolist() == [[80, 40], [70, 80], [20, 50]]
    assert instances.keypoints[0].tolist() == [[70, 60, 2]]
