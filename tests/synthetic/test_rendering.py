import cv2
import numpy as np

from mmagri.structures.boxes import box_iou
from mmagri.synthetic.field import Field
from mmagri.synthetic.rendering import PIXEL_M, render_scene
from mmagri.synthetic.survey import Drive, get_plant_boxes


def test_windows_show_the_same_ground_where_they_overlap():
    field = Field.from_seed(3)
    whole, window = render_scene(field, -300, -200, 700, 600).image, render_scene(field, -101, 37, 333, 250).image
    assert (cv2.absdiff(whole[237:487, 199:532], window) > 4).mean() < 0.002


def test_boxes_match_ground_truth_and_omit_occluded_plants():
    field = Field.from_seed(4)
    boxes = render_scene(field, 0, 0, 1500, 1500).boxes_xyxy
    gt_boxes = get_plant_boxes(field, (-0.3, -3.3, 3.3, 0.3))['crop'][:, [0, 3, 2, 1]] * (1, -1, 1, -1) / PIXEL_M
    inside = gt_boxes.clip(0, 1500)
    match = box_iou(boxes, inside).argmax(axis=1)
    whole = (inside == gt_boxes).all(axis=1)
    np.testing.assert_allclose(boxes[whole[match]], gt_boxes[match][whole[match]], atol=1.6)
    visible_fraction = np.diagonal(box_iou(inside, gt_boxes))
    assert set(np.flatnonzero(visible_fraction > 0.6)) <= set(match)
    assert ((visible_fraction > 0) & (visible_fraction < 0.25)).any() and visible_fraction[match].min() > 0.25


def test_drive_shifts_image_by_distance_traveled():
    drive = Drive(Field.from_seed(0, 0), np.array([0, 0.1]), np.array([1.0, 3.0]))  # 0.2 m, or 100 pixels
    assert cv2.absdiff(drive.render_frame(0).image[:-100], drive.render_frame(1).image[100:]).mean() < 0.1
