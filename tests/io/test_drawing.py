import numpy as np

from mmagri.io.drawing import draw_boxes

RED, BLUE = (0, 0, 255), (255, 0, 0)


def test_first_of_coincident_boxes_is_on_top_and_both_captions_are_visible():
    image, box = np.full((200, 200, 3), 90, np.uint8), [40, 60, 160, 180]
    single_overlay = draw_boxes(image, np.array([box]), [RED], ['weed 0.90'])
    double_overlay = draw_boxes(image, np.array([box, box]), [RED, BLUE], ['weed 0.90', 'crop 0.30'])
    assert np.array_equal(double_overlay[:61], single_overlay[:61]) and np.array_equal(
        double_overlay[100:], single_overlay[100:]
    )
    assert (double_overlay[61:100] == BLUE).all(axis=2).sum() > 200


def test_caption_does_not_move_into_a_small_box():
    image, box = np.full((200, 200, 3), 90, np.uint8), [40, 60, 60, 80]
    overlay = draw_boxes(image, np.array([box, box]), [RED, BLUE], ['weed 0.90', 'crop 0.30'])
    assert (overlay[62:78, 42:58] == 90).all()
