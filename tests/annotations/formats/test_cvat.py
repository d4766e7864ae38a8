"""The conventions of CVAT's XML and COCO exports. Every image is 200x100."""

import json
from xml.sax.saxutils import escape

import pytest

import mmagri
from mmagri.annotations.reader import read_dataset
from tests.annotations.exports import EXPECTED_OBJECTS, IMAGE, build_coco
from tests.annotations.queries import get_error_message, list_objects, list_problems

LEFT_BOX, RIGHT_BOX = 'xtl="40" ytl="20" xbr="50" ybr="80"', 'xtl="70" ytl="30" xbr="80" ybr="60"'
MASK = dict(iscrowd=1, segmentation=dict(counts=[4020, 60], size=[100, 200]))
SKELETON_SVG = (
    '<line data-type="edge" data-node-from="2" data-node-to="1"></line>'
    '<circle data-node-id="1" data-label-name="stem"></circle><circle data-node-id="2" data-label-name="tip"></circle>'
)


def build_image_task(shapes, meta=''):
    return {'a.jpg': IMAGE, 'c.xml': f'<annotations>{meta}<image name="a.jpg">{shapes}</image></annotations>'}


def build_track_task(frames, box_frame, mode='interpolation', start=0, stop=2, step=1):
    meta = (
        f'<meta><task><mode>{mode}</mode><start_frame>{start}</start_frame><stop_frame>{stop}</stop_frame>'
        f'<frame_filter>step={step}</frame_filter></task></meta>'
    )
    track = f'<track id="0" label="weed"><box frame="{box_frame}" outside="0" {LEFT_BOX}/></track>'
    return {f'frame_{frame:06d}.png': IMAGE for frame in frames} | {
        'c.xml': f'<annotations>{meta}{track}</annotations>'
    }


@pytest.mark.parametrize(
    ('second_shape', 'expected_count'),
    [('label="weed" group_id="1"', 1), ('label="weed" group_id="2"', 2), ('label="crop" group_id="1"', 2)],
)
def test_shapes_of_one_class_and_group_are_one_object(create_dataset, second_shape, expected_count):
    shapes = f'<box label="weed" group_id="1" {LEFT_BOX}/><box {second_shape} {RIGHT_BOX}/>'
    (objects,) = list_objects(read_dataset(create_dataset(build_image_task(shapes))))
    assert len(objects) == expected_count and (('weed', 40, 20, 80, 80) in objects) == (expected_count == 1)


def test_crowd_attribute_ignores_the_box(create_dataset):
    shapes = f'<box label="weed" {LEFT_BOX}><attribute name="is_crowd">true</attribute></box>'
    assert read_dataset(create_dataset(build_image_task(shapes))).images[0].ignored.tolist() == [True]


@pytest.mark.parametrize(('is_crowd', 'rotation'), [(False, 0), (False, 90), (True, 0)])
def test_coco_mask_keeps_its_box_and_is_crowd_only_by_attribute(create_dataset, is_crowd, rotation):
    labels = build_coco('b', **MASK, attributes=dict(occluded=False, rotation=rotation, is_crowd=is_crowd))
    dataset = read_dataset(create_dataset({'b.jpg': IMAGE, 'c.json': labels}))
    assert list_objects(dataset) == EXPECTED_OBJECTS[1:] and dataset.images[0].ignored.tolist() == [is_crowd]


def test_skeleton_with_names_and_edges_is_converted(create_dataset, tmp_path):
    meta = f'<meta><job><labels><label><name>weed</name><svg>{escape(SKELETON_SVG)}</svg></label></labels></job></meta>'
    points = '<points label="tip" points="80,20" occluded="1"/><points label="stem" points="40,80"/>'
    mmagri.convert(
        create_dataset(build_image_task(f'<skeleton label="weed">{points}</skeleton>', meta)), 'coco', tmp_path
    )
    document = json.loads((tmp_path / 'annotations/instances.json').read_text())
    (category,), (annotation,) = document['categories'], document['annotations']
    assert (category['keypoints'], category['skeleton']) == (['stem', 'tip'], [[2, 1]])
    assert (annotation['bbox'], annotation['keypoints']) == ([40, 20, 40, 60], [40, 80, 2, 80, 20, 1])


def test_frames_outside_the_task_are_excluded(create_dataset):
    dataset = read_dataset(create_dataset(build_track_task(range(6), 4, start=2, stop=4, step=2)))
    assert [(image.name, len(image.labels)) for image in dataset.images] == [
        ('frame_000002.png', 0),
        ('frame_000004.png', 1),
    ]
    assert [kind for kind, _ in list_problems(dataset)] == ['unlisted'] * 4


@pytest.mark.parametrize(
    ('files', 'cause'),
    [
        (build_track_task((1, 2, 3), 1), 'the images are numbered 1 to 3'),
        (build_track_task((0, 1, 2), 2, stop=4, step=2), 'in steps of 2, but the images are numbered 0 to 2'),
        (build_track_task((1, 2, 3), 1, mode='annotation'), 'Export the task as "CVAT for images"'),
        (build_track_task((), 1, mode='annotation') | {'a.jpg': IMAGE}, 'Export the task as "CVAT for images"'),
    ],
)
def test_rejects_images_that_are_not_numbered_by_frame(create_dataset, files, cause):
    assert cause in get_error_message(create_dataset(files))


def test_rejects_image_export_of_video_with_frames_numbered_from_one(create_dataset):
    files = build_track_task((1, 2, 3), 1)
    images = ''.join(f'<image name="frame_{frame:06d}"><box label="weed" {LEFT_BOX}/></image>' for frame in range(3))
    files['c.xml'] = f'{files["c.xml"].partition("<track")[0]}{images}</annotations>'
    assert 'the images are numbered 1 to 3' in get_error_message(create_dataset(files))
