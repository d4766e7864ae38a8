import math
import threading
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock, patch

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mmagri
from mmagri.core.errors import ConfigError, DataError
from mmagri.inference.tiling import detect_exhaustively, detect_tiled, parse_tile_size
from mmagri.io.images import read_image, write_image
from mmagri.structures.detections import Detections
from tests.evaluation.builders import build_detections


def list_boxes(detections):
    return sorted(map(tuple, detections.boxes_xyxy.round().astype(int).tolist()))


@pytest.mark.parametrize('center', [96, 105, 112, 120, 128])
def test_object_at_the_corner_of_four_tiles_is_detected_once(build_predictor, render_image, center):
    box = (center - 10, center - 10, center + 10, center + 10)  # tiles span 0 to 128 and 96 to 224
    assert list_boxes(build_predictor(128)(render_image(224, 224, [box]))) == [box]


@given(st.integers(130, 420), st.integers(130, 420), st.integers(0, 40), st.integers(3, 100), st.integers(3, 100))
def test_objects_of_any_size_and_position_are_detected_once_and_untruncated(
    build_predictor, render_image, width, height, offset, box_width, box_height
):
    boxes = [
        (x, y, min(x + box_width, width), min(y + box_height, height))
        for x in range(offset, width - 2, box_width + 9)
        for y in range(offset, height - 2, box_height + 9)
    ][::3]
    actual = list_boxes(build_predictor(128)(render_image(width, height, boxes)))
    assert actual == sorted(boxes)


def test_object_larger_than_a_tile_is_merged_and_a_nested_object_is_kept(build_predictor, render_image):
    large, small = (20, 30, 290, 200), (104, 104, 116, 116)
    image = render_image(320, 224, [large], [(100, 100, 120, 120)])
    image[104:116, 104:116] = (0, 255, 0)
    detections = build_predictor(128)(image)
    assert list_boxes(detections[detections.labels == 0]) == [large, small] and np.count_nonzero(detections.labels) == 1


def test_image_smaller_than_a_tile_is_not_upscaled(build_predictor, render_image):
    predictor = build_predictor(256)
    assert list_boxes(predictor(render_image(60, 40, [(10, 10, 30, 30)]))) == [(10, 10, 30, 30)]
    assert (list_boxes(predictor.outputs[0]), predictor.info.scale) == ([(5, 5, 15, 15)], 0.5)


def test_tile_size_is_parsed_from_pixels_or_meters():
    assert parse_tile_size(640) == parse_tile_size('640') == parse_tile_size('1.28m', 0.002) == 640
    for tile in None, 'big', '1.3m', 2, -640:
        with pytest.raises(ConfigError, match='--tile'):
            parse_tile_size(tile)


def test_duplicate_boxes_of_one_class_are_suppressed(build_predictor):
    predictor = build_predictor(128)
    boxes_xyxy = np.float32([(10, 10, 50, 50), (14, 12, 54, 52), (10, 10, 50, 50), (20, 20, 30, 30)])
    detections = Detections(boxes_xyxy, np.full(4, 0.9), np.array([0, 0, 1, 0]), predictor.info.classes)
    predictor.detect = lambda images, score: [detections]
    assert predictor(np.zeros((128, 128, 3), np.uint8)).names == ['crop', 'weed', 'crop']


@pytest.mark.parametrize(('model_tile_size', 'tile'), [(None, 128), (128, None), (2048, 128)])
def test_tile_option_overrides_the_model_tile_size(build_predictor, render_image, tmp_path, model_tile_size, tile):
    write_image(tmp_path / 'large.png', render_image(1100, 300, [(701, 101, 704, 104)]))
    assert not mmagri.predict(build_predictor(), tmp_path / 'large.png')[0].detections
    predictor = build_predictor(model_tile_size)
    (detection,) = mmagri.predict(predictor, tmp_path / 'large.png', tile=tile)[0].detections
    assert (detection.box_xyxy, predictor.info.tile_size) == ([701, 101, 704, 104], model_tile_size)


def test_detect_tiled_ignores_the_model_tile_size(build_predictor):
    predictor = build_predictor(32)
    detect_tiled(predictor, lambda *window: np.zeros((128, 128, 3), np.uint8), 128, 128, 128)
    assert len(predictor.outputs) == 1


def test_export_with_a_tile_size_tiles_without_an_option(tmp_path):
    stored_directory = Path(__file__).parents[1] / 'stored' / 'v1'
    predictor, model = mmagri.load_model(stored_directory / 'thin.onnx'), onnx.load(stored_directory / 'thin.onnx')
    metadata = replace(predictor.backend.metadata, info=replace(predictor.info, tile_size=96))
    onnx.helper.set_model_props(model, {'mmagri': metadata.to_yaml()})
    onnx.save(model, tmp_path / 'tiled.onnx')
    image = np.tile(read_image(stored_directory / 'photo.png'), (2, 3, 1))
    actual = mmagri.load_model(tmp_path / 'tiled.onnx')(image, 0.001).to_json()
    assert actual == predictor.with_tile_size(96)(image, 0.001).to_json() != predictor(image, 0.001).to_json()


def test_reader_thread_is_stopped_before_an_interrupt_propagates(build_predictor):
    predictor, reader_threads = build_predictor(), set()
    predictor.detect = Mock(side_effect=KeyboardInterrupt)

    def read_window(left, top, width, height):
        reader_threads.add(threading.current_thread())
        return np.zeros((height, width, 3), np.uint8)

    with pytest.raises(KeyboardInterrupt) as error_info:  # the traceback keeps the generator from being collected
        detect_tiled(predictor, read_window, 640, 640, 64)
    assert error_info.traceback and [thread.is_alive() for thread in reader_threads] == [False]


@pytest.mark.parametrize('tile_size', [None, 128])
def test_exhaustive_detection_recovers_boxes_above_a_fixed_limit(build_predictor, render_image, tile_size):
    predictor = build_predictor(tile_size)
    predictor.info, detect = replace(predictor.info, max_detections=20), predictor.detect
    predictor.detect = lambda images, score: [detections[:20] for detections in detect(images, score)]
    boxes = [(x, y, x + 7, y + 7) for x in range(3, 120, 11) for y in range(3, 90, 11)]
    image = render_image(128, 96, boxes)
    assert len(predictor(image)) == 20 and list_boxes(detect_exhaustively(predictor, image)) == boxes


def test_exhaustive_detection_rejects_a_limit_that_no_window_satisfies(build_predictor, render_image):
    predictor = build_predictor()
    predictor.info = replace(predictor.info, max_detections=1)
    with pytest.raises(DataError, match='limit of 1 detections'):
        detect_exhaustively(predictor, render_image(128, 128, [(10, 10, 20, 20)]))


@given(st.integers(200, 700), st.integers(200, 700), st.integers(0, 40), st.integers(3, 150), st.booleans())
def test_large_windows_detect_each_object_once(build_predictor, render_image, width, height, offset, edge, is_raster):
    boxes = [
        (x, y, min(x + edge, width), min(y + edge, height))
        for x in range(offset, width - 2, edge + 23)
        for y in range(offset, height - 2, edge + 23)
    ]
    predictor, image = build_predictor(128, accepts_any_size=True), render_image(width, height, boxes)
    with patch('mmagri.inference.windows.MAX_WINDOW_EDGE', 320):
        if is_raster:
            detections = detect_tiled(predictor, lambda x, y, w, h: image[y : y + h, x : x + w], width, height, 128)
        else:
            detections = predictor(image)
    assert list_boxes(detections) == sorted(boxes)
    assert len(predictor.outputs) <= math.ceil((width - 64) / 256) * math.ceil((height - 64) / 256)


@pytest.mark.parametrize('neighbor_label', [None, 0, 1])
def test_object_in_the_overlap_is_kept_once_if_either_window_detects_it(build_predictor, neighbor_label):
    predictor = build_predictor(128)  # the windows span 0 to 128 and 96 to 224, and the box is in the second's core
    outputs = [build_detections([(116, 50, 124, 60)], [0.6]), build_detections([])]
    if neighbor_label is not None:
        outputs[1] = build_detections([(20, 50, 28, 60)], [0.8], [neighbor_label])
    predictor.detect = lambda images, score: [outputs.pop(0)]
    assert list_boxes(predictor(np.zeros((128, 224, 3), np.uint8))) == [(116, 50, 124, 60)]


def test_detection_limit_grows_with_the_window_area(build_predictor):
    predictor = build_predictor(128, accepts_any_size=True)
    predictor.detect_window = Mock(return_value=build_detections([]))
    predictor(np.zeros((250, 640, 3), np.uint8))
    ((image, _, limit),) = (call.args for call in predictor.detect_window.call_args_list)
    assert (image.shape, limit) == ((256, 640, 3), 10 * predictor.info.max_detections)


@pytest.mark.parametrize('tile', ['off', 128])
def test_class_thresholds_apply_unless_a_score_is_passed(build_predictor, render_image, tile):
    predictor, image = build_predictor(64), render_image(128, 128, [(5, 5, 25, 25)], [(50, 50, 70, 70)])
    predictor.info = replace(predictor.info, score_threshold=0.95, class_thresholds={'weed': 0.1})
    predictor = mmagri.load_model(predictor, tile=tile)
    assert predictor.info.tile_size == (None if tile == 'off' else tile)
    assert predictor(image).names == detect_exhaustively(predictor, image).names == ['weed']
    assert sorted(predictor(image, 0.5).names) == ['crop', 'weed']


@pytest.mark.parametrize(('height', 'width', 'window_count'), [(144, 256, 1), (256, 144, 2)])
def test_frame_shaped_whole_image_model_keeps_its_scale(build_predictor, render_image, height, width, window_count):
    predictor = build_predictor()
    predictor.info = replace(predictor.info, input_size=(96, 128), tile_input_size=128)
    assert list_boxes(predictor(render_image(width, height, [(20, 20, 60, 60)]))) == [(20, 20, 60, 60)]
    assert (len(predictor.outputs), np.ptp(predictor.outputs[0].boxes_xyxy[0, ::2])) == (window_count, 20)


def test_whole_image_is_padded_only_to_the_stride(build_predictor, render_image):
    predictor = build_predictor(accepts_any_size=True)
    predictor.info, predictor.detect = replace(predictor.info, image_size=(144, 256)), Mock(wraps=predictor.detect)
    images = [render_image(*size, [(20, 20, 60, 60)]) for size in ((256, 144), (144, 256), (256, 144))]
    assert list(map(list_boxes, predictor.predict_batch(images))) == [[(20, 20, 60, 60)]] * 3
    assert [np.shape(call.args[0]) for call in predictor.detect.call_args_list] == [(2, 96, 128, 3), (1, 128, 96, 3)]
