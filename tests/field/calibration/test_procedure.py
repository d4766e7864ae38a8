import json
import re

import cv2
import numpy as np
import pytest

import mmagri
from mmagri.cli import main
from mmagri.core.errors import ConfigError, DataError
from mmagri.field.geometry.camera import CalibratedCamera
from mmagri.field.samples import RIG_TEXT
from mmagri.field.spray.rig_file import read_rig
from mmagri.io.yaml_files import read_yaml_file
from tests.field.calibration.scenes import LiveSource, TrueCamera

CAMERA = TrueCamera()
IMAGE_CORNERS = [(0.13, 0.17), (0.87, 0.17), (0.13, 0.83), (0.87, 0.83)]
PRINTED_SQUARE_M = (0.0441, 0.0452)  # an A3 page, which the printer scaled by 96% and 98%
ARGUMENTS = dict(board_width_mm=308.7, board_height_mm=226, ahead_m=[0.45, 0.95], right_m=[0, 0.1])


def write_images(directory, images):
    directory.mkdir(exist_ok=True)
    for number, image in enumerate(images, start=8):  # 10.jpg sorts before 8.jpg as text
        cv2.imwrite(directory / f'{number}.jpg', image, [cv2.IMWRITE_JPEG_QUALITY, 85])
    return directory


def measure_max_error(camera, result):
    return camera.measure_errors(CalibratedCamera(**result.camera).compute_view(*camera.size)).max()


@pytest.fixture(scope='module')
def image_directory(tmp_path_factory):
    """Two measured boards whose arrows are misaligned, four on uneven ground, a partial one and a blurred one."""
    images = [CAMERA.render_board(mark, 2.5, PRINTED_SQUARE_M) for mark in ((0, 0.45), (0.1, 0.95))]
    for index, (mark, yaw_deg) in enumerate(CAMERA.place_boards([*IMAGE_CORNERS, (0.03, 0.5)])):
        images.append(CAMERA.render_board(mark, yaw_deg, PRINTED_SQUARE_M, tilt_deg=0.5 * (-1) ** index))
    images.append(CAMERA.render_board((0.3, 0.7), 0, PRINTED_SQUARE_M, blur_px=5))
    return write_images(tmp_path_factory.mktemp('boards'), images)


def test_command_recovers_a_rendered_camera_to_5_mm(image_directory, tmp_path, capsys):
    (rig_path := tmp_path / 'rig.yaml').write_text(RIG_TEXT)
    flags = '--board-width-mm 308.7 --board-height-mm 226 --ahead-m 0.45 0.95 --right-m 0 0.1 --json'
    paths = [f'--rig={rig_path}', f'--preview={tmp_path / "grid.png"}']
    assert main(['calibrate', str(image_directory), *flags.split(), *paths]) == 0
    result, view = json.loads(capsys.readouterr().out), read_rig(rig_path).camera.compute_view(*CAMERA.size)
    assert CAMERA.measure_errors(view).max() < 5
    assert view.far_m == pytest.approx(CAMERA.to_ground([(320, 0)])[0, 1], abs=0.005)
    assert (result['images'], result['skipped_images']) == (7, [str(image_directory / '15.jpg')])
    assert result['error_mm'] < 1 < result['uncertainty_mm'] < 5
    assert cv2.imread(tmp_path / 'grid.png').shape == (480, 640, 3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ('camera', 'marks_m'),
    [
        (TrueCamera((640, 400), 340, (-0.02, 0, 0, 0), (0.6, 0.8, 0.6), yaw_deg=92), [(0.6, 0.4), (0.6, 0.95)]),
        (TrueCamera(position_m=(0, 0.2, 0.8), pitch_deg=25, yaw_deg=0), [(0, 0.3), (0, 0.7)]),
    ],
    ids=['sideways fisheye', 'tilted'],
)
def test_other_mounts_are_recovered_with_boards_in_the_air(camera, marks_m, tmp_path):
    images = [camera.render_board(*pose) for pose in [*zip(marks_m), *camera.place_boards(IMAGE_CORNERS)]]
    images.append(camera.render_board(marks_m[0], 20, tilt_deg=25, lift_m=0.1))
    right_m, ahead_m = np.transpose(marks_m)
    result = mmagri.calibrate(write_images(tmp_path, images), board_width_mm=322, ahead_m=ahead_m, right_m=right_m)
    assert result.ground_images == result.images - 1
    assert measure_max_error(camera, result) < 5


@pytest.mark.parametrize(
    ('changes', 'message'),
    [
        (dict(board_width_mm=322, board_height_mm=None), 'printers scale the page'),
        (dict(ahead_m=[0.95, 0.45], right_m=[0.1, 0]), 'from the direction of travel'),
        (dict(ahead_m=[45, 95]), '--ahead-m.0 must be less than'),
        (dict(board_width_mm=30.87), '--board-width-mm must be greater'),
        (dict(board_height_mm=297), 'Measure the pattern, not the page'),
        (dict(right_m=[0, 0, 0]), '--right-m takes one value'),
    ],
)
def test_wrong_measurements_raise_and_write_nothing(image_directory, tmp_path, changes, message):
    paths = [image_directory / f'{number}.jpg' for number in range(8, 12)]
    with pytest.raises((DataError, ConfigError), match=message):
        mmagri.calibrate(paths, **ARGUMENTS | changes, rig=tmp_path / 'rig.yaml')
    assert not list(tmp_path.iterdir())


def test_one_view_is_refused_unless_its_uncertainty_is_accepted(image_directory):
    arguments = ARGUMENTS | dict(ahead_m=0.95, right_m=0.1)
    with pytest.raises(DataError, match='Add images with the board near the corners'):
        mmagri.calibrate(image_directory / '9.jpg', **arguments)
    assert mmagri.calibrate(image_directory / '9.jpg', **arguments, max_error_mm=500).uncertainty_mm > 30


def test_measured_board_must_be_visible_and_on_the_ground(image_directory, tmp_path):
    with pytest.raises(DataError, match=r'15\.jpg, but none is found'):
        mmagri.calibrate([image_directory / '15.jpg', image_directory], **ARGUMENTS)
    write_images(tmp_path, [CAMERA.render_board((0, 0.7), 0, PRINTED_SQUARE_M, tilt_deg=20, lift_m=0.2)])
    paths = [tmp_path, *(image_directory / f'{number}.jpg' for number in range(8, 12))]
    with pytest.raises(DataError, match='not on the same ground'):
        mmagri.calibrate(paths, **ARGUMENTS | dict(ahead_m=0.7, right_m=0))


def test_one_of_several_cameras_is_written_without_its_lateral_shift(image_directory, tmp_path):
    (rig_path := tmp_path / 'rig.yaml').write_text('cameras:\n- right_m: -0.6\n- right_m: 0.6\n')
    paths = [image_directory / f'{number}.jpg' for number in range(8, 12)]
    with pytest.raises(ConfigError, match='--camera-index must select one of the 2 cameras'):
        mmagri.calibrate(paths, **ARGUMENTS, rig=rig_path)
    mmagri.calibrate(paths, **ARGUMENTS, rig=rig_path, camera_index=1)
    left, right = read_yaml_file(rig_path)['cameras']
    center_m = CalibratedCamera(**right['camera']).compute_view(640, 480).to_ground(np.array([320, 240]))
    assert (left, right['right_m']) == ({'right_m': -0.6}, 0.6)
    assert np.add(center_m, (0.6, 0)) == pytest.approx(CAMERA.to_ground([(320, 240)])[0], abs=0.005)


def test_images_of_different_sizes_are_refused(image_directory, tmp_path):
    write_images(tmp_path, [np.zeros((40, 60, 3), np.uint8)])
    with pytest.raises(DataError, match=r'has \(width, height\) \(60, 40\)'):
        mmagri.calibrate([image_directory / '8.jpg', tmp_path], **ARGUMENTS)


@pytest.mark.parametrize(('paper', 'page_mm'), [('a4', (297, 210)), ('Letter', (279.4, 215.9)), ('a0', (1189, 841))])
def test_board_pdf_has_the_size_of_its_paper(tmp_path, paper, page_mm):
    mmagri.write_calibration_board(tmp_path / 'board.pdf', paper=paper)
    media_box = re.search(rb'/MediaBox \[([^\]]*)\]', (tmp_path / 'board.pdf').read_bytes())[1].split()
    assert np.array(media_box[2:], float) * 25.4 / 72 == pytest.approx(page_mm, abs=0.25)
    with pytest.raises(ConfigError, match=r'new \.pdf file'):
        mmagri.write_calibration_board(tmp_path / 'board.pdf')


def test_captured_frames_are_numbered_and_their_corners_counted(tmp_path):
    results = [
        mmagri.capture_calibration_image(LiveSource((index / 30, image) for index in range(30)), tmp_path / 'boards')
        for image in (CAMERA.render_board((0, 0.7)), np.zeros((48, 64, 3), np.uint8))
    ]
    assert [(result.file[-6:], result.corners) for result in results] == [('01.png', 24), ('02.png', 0)]


@pytest.mark.parametrize('arguments', ['', 'images', '--delay', '--board a.pdf --ahead-m 1', '0 1 --capture a'])
def test_incomplete_or_mixed_steps_print_the_usage(arguments, capsys):
    assert main(['calibrate', *arguments.split()]) == 1
    assert 'arguments of one step' in capsys.readouterr().err
