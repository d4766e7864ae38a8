import csv
import json
import os
import signal
import sys
import threading
import tracemalloc
from contextlib import contextmanager, redirect_stdout, suppress
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from PIL import Image

import mmagri
from mmagri.cli import main
from mmagri.core.errors import ConfigError, DataError, ModelError
from mmagri.inference.export_format import EXPORT_FORMATS, ExportFormat, ExportMetadata
from mmagri.inference.postprocessing import Postprocessor
from mmagri.inference.predictor import Predictor
from mmagri.inference.sources import find_sources, normalize_sources
from mmagri.inference.writers import WRITERS
from mmagri.io.frame_sources import VideoFileSource
from mmagri.io.images import read_image, write_image
from mmagri.io.video import Frame, VideoWriter
from mmagri.structures.detections import Detections
from mmagri.structures.model_info import ModelInfo
from tests.io.limits import limit_file_size


class WhiteBoxPredictor(Predictor):
    """Detects the bounding box of the white pixels, so the expected result is known."""

    info = ModelInfo('white', ('crop', '=wéed'), (64, 64), 32)

    def detect(self, images, score):
        rects = [cv2.boundingRect((image[..., 0] > 200).astype(np.uint8)) for image in images]
        boxes = [np.float32([[x, y, x + w, y + h]]) for x, y, w, h in rects]
        outputs = [Detections(box, np.float32([0.5]), np.array([1]), self.info.classes) for box in boxes]
        return [detections[detections.scores >= score] for detections in outputs]


def build_image(left=16):
    image = np.zeros((64, 128, 3), np.uint8)
    image[16:48, left : left + 32] = 255
    return image


def write_video(path, frame_count):
    with VideoWriter(path, 10) as writer:
        for index in range(frame_count):
            writer.write(build_image(16 * (index % 4)))
    return str(path)


@pytest.fixture
def image_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(mmagri.predict_stream.__globals__, 'load_model', lambda *_, **options: WhiteBoxPredictor())
    write_image(tmp_path / 'images' / 'a.png', build_image())
    write_image(tmp_path / 'images' / 'row [2]' / 'é 1.v2.png', build_image(64))
    (tmp_path / 'images' / '._a.png').write_bytes(b'junk')
    return tmp_path / 'images'


def test_json_is_the_documented_list(image_directory, capsys):
    assert main(['predict', 'model', 'images', '--json']) == 0
    printed = json.loads(capsys.readouterr().out)
    box = {'class': '=wéed', 'score': 0.5, 'box_xyxy': [16, 16, 48, 48]}
    assert printed[0] == {'file': 'images/a.png', 'width': 128, 'height': 64, 'detections': [box]}
    assert [record['file'] for record in printed[1:]] == ['images/row [2]/é 1.v2.png']
    assert mmagri.predict('model', 'images') == printed
    assert mmagri.predict('model', 'images/a.png', score=0.6)[0]['detections'] == []


def test_every_output_format_is_written(image_directory, tmp_path):
    records = mmagri.predict('model', [image_directory, write_video(tmp_path / 'a.mp4', 3)], out='out')
    out = tmp_path / 'out'
    assert json.loads((out / 'predictions.json').read_text()) == records
    assert [(record.frame, record.time_s) for record in records[2:]] == [(0, 0), (1, 0.1), (2, 0.2)]
    assert (out / 'labels' / 'a.txt').read_text() == '1 0.250000 0.500000 0.250000 0.500000\n'
    assert (out / 'labels' / 'row [2]' / 'é 1.v2.txt').read_text().startswith('1 0.625000')
    assert (out / 'labels' / 'a-2' / '000002.txt').read_text().startswith('1 0.375000')
    assert (out / 'classes.txt').read_text('utf-8') == 'crop\n=wéed\n'
    rows = list(csv.reader((out / 'predictions.csv').read_text('utf-8-sig').splitlines()))
    assert len(rows) == 6
    assert rows[4][1:] == ['1', '0.1', "'=wéed", '0.5', '16.0', '16.0', '48.0', '48.0']
    overlays = [
        read_image(out / 'pictures' / 'a.jpg'),
        *(frame.image for frame in VideoFileSource(out / 'pictures' / 'a-2.mp4')),
    ]
    assert len(overlays) == 4
    assert all(np.ptp(overlay, axis=2).max() > 100 for overlay in overlays)  # the inputs are gray


def test_save_and_max_frames_limit_the_output(image_directory, tmp_path):
    assert len(mmagri.predict('model', write_video(tmp_path / 'a.mp4', 5), out='out', save=['csv'], max_frames=2)) == 2
    assert [path.name for path in (tmp_path / 'out').iterdir()] == ['predictions.csv']


def test_duplicate_stems_are_numbered(tmp_path):
    names = ['x/a.jpg', 'y/a.jpg', 'x/A.png', 'x/a-2.jpg', 'x/a.jpg']
    for name in names:
        write_image(tmp_path / name, build_image())
    sources, _ = find_sources(normalize_sources([*(tmp_path / name for name in names), '0']))
    assert [source.stem for source in sources] == ['a', 'a-3', 'A-4', 'a-2', 'camera0']


def test_unreadable_files_are_reported_and_skipped(image_directory, capsys):
    (image_directory / '0.jpg').write_bytes(b'')
    (image_directory / 'b.mp4').write_bytes(b'junk')
    assert main(['predict', 'model', 'missing.jpg', 'images', '--json', '--out', 'out']) == 1
    printed = capsys.readouterr()
    assert len(json.loads(printed.out)) == 2
    assert [printed.err.count(name) for name in ('missing.jpg', '0.jpg', 'b.mp4')] == [1, 1, 1]


def test_no_readable_source_raises_and_creates_no_directory(image_directory, tmp_path):
    (tmp_path / 'bad.jpg').write_bytes(b'junk')
    with pytest.raises(DataError, match=r'bad\.jpg'):
        mmagri.predict('model', 'bad.jpg', out='out')
    assert not (tmp_path / 'out').exists()


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        (dict(out='images/out'), 'lies inside'),
        (dict(out='.'), 'nothing is overwritten'),
        (dict(out='out', save=['lables']), "did you mean 'labels'"),
        (dict(save=['csv']), 'Add --out'),
        (dict(score=25), 'from 0 to 1'),
        (dict(score='0.5'), 'score must be a number'),
        (dict(max_frames=0), 'at least 1'),
        (dict(max_frames=2.5), 'max-frames must be an integer'),
    ],
)
def test_invalid_options_are_rejected_before_anything_is_written(image_directory, tmp_path, options, message):
    before = sorted(tmp_path.rglob('*'))
    with pytest.raises(ConfigError, match=message):
        mmagri.predict('model', 'images', **options)
    assert sorted(tmp_path.rglob('*')) == before


@pytest.mark.parametrize('signal_number', [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signal_leaves_valid_files_and_retry_keeps_them(image_directory, tmp_path, monkeypatch, capsys, signal_number):
    detect, calls = WhiteBoxPredictor.detect, []

    def detect_until_interrupt(*args):
        calls.append(args)
        if len(calls) == 4:
            signal.raise_signal(signal_number)
        return detect(*args)

    monkeypatch.setattr(WhiteBoxPredictor, 'detect', detect_until_interrupt)
    arguments = ['predict', 'model', write_video(tmp_path / 'a.mp4', 9), '--json', '--out', 'out']
    previous_handler = signal.signal(signal_number, signal.SIG_DFL)  # the test process may ignore it
    exit_status = main(arguments)
    assert (exit_status, signal.signal(signal_number, previous_handler)) == (128 + signal_number, signal.SIG_DFL)
    assert json.loads(capsys.readouterr().out) == json.loads((tmp_path / 'out' / 'predictions.json').read_text())
    assert len(list(VideoFileSource(tmp_path / 'out' / 'pictures' / 'a.mp4'))) == 3
    assert [main(arguments), main(arguments)] == [0, 1]  # a complete run is never replaced
    documents = [json.loads((tmp_path / name / 'predictions.json').read_text()) for name in ('out', 'out-incomplete')]
    assert list(map(len, documents)) == [9, 3]


@pytest.mark.parametrize('save', ['json', 'csv'])
def test_full_disk_leaves_whole_records(tmp_path, save):
    def predict_images():
        return mmagri.predict(WhiteBoxPredictor(), [build_image()] * 20, out=tmp_path / 'out', save=save)

    with pytest.raises(OSError, match=f'predictions.{save}'), limit_file_size(500):
        predict_images()
    text = (tmp_path / 'out' / f'predictions.{save}').read_text('utf-8-sig')
    records = predict_images()
    if save == 'json':
        assert json.loads(text) == records[:3]
    else:
        assert text.endswith('48.0,48.0\n') and (tmp_path / 'out' / 'predictions.csv').read_text(
            'utf-8-sig'
        ).startswith(text)


@pytest.mark.parametrize(('options', 'exit_status'), [([], 141), (['--json'], 141), (['--out', 'out'], 0)])
def test_closed_stdout_fails_unless_the_files_hold_the_results(image_directory, monkeypatch, options, exit_status):
    read_fd, write_fd = os.pipe()
    os.close(read_fd)
    with suppress(BrokenPipeError), open(write_fd, 'w') as pipe, redirect_stdout(pipe):
        actual_status = main(['predict', 'model', 'images', *options])
    assert actual_status == exit_status
    assert len(list(image_directory.parent.glob('out/**/*.jpg'))) == (0 if exit_status else 2)


def build_rotated_pil_image():
    image = Image.fromarray(np.rot90(build_image()))
    image.getexif()[0x0112] = 6
    return image


@pytest.mark.parametrize(
    'image',
    [
        build_image()[..., 0],
        build_image()[..., :1],
        cv2.cvtColor(build_image(), cv2.COLOR_BGR2BGRA),
        np.asfortranarray(build_image()),
        build_image(80)[:, ::-1, ::-1],
        build_image().astype(np.uint16) * 257,
        Image.fromarray(build_image() * np.uint8([0, 0, 1])),  # the predictor reads the blue channel
        Image.fromarray(build_image()).convert('P'),
        Image.fromarray(build_image()[..., 0].astype(np.uint16) * 12 + 900),
        build_rotated_pil_image(),
    ],
)
def test_images_in_memory_give_the_same_box(image):
    model = WhiteBoxPredictor()
    assert model(image, np.float32(0.5)).boxes_xyxy.tolist() == [[16, 16, 48, 48]]
    records = mmagri.predict(model, image) + mmagri.predict(model, [image, image], max_frames=np.int64(1))
    assert [(record.file, record.detections[0].box_xyxy) for record in records] == [
        (f'image{index}', [16, 16, 48, 48]) for index in (0, 0, 1)
    ]


@pytest.mark.parametrize('image', [np.zeros((3, 64, 64), np.uint8), build_image() / 255, build_image()[:0]])
def test_invalid_array_is_rejected_and_not_skipped(image):
    with pytest.raises(DataError, match='must be a uint8 or uint16 array'):
        mmagri.predict(WhiteBoxPredictor(), [build_image(), image])


@pytest.mark.parametrize('score', [50, -0.1, float('nan'), 'high', True])
def test_predictor_rejects_invalid_score(score):
    with pytest.raises(ConfigError, match='score must be a number from 0 to 1'):
        WhiteBoxPredictor()(build_image(), score)


@pytest.mark.parametrize('img_size', [0, 64.5, '64', (64, 64, 3), []])
def test_load_model_rejects_invalid_img_size(img_size):
    with pytest.raises(ConfigError, match='img_size must be'):
        mmagri.load_model(WhiteBoxPredictor(), img_size)


def test_home_directory_is_expanded(tmp_path, monkeypatch):
    monkeypatch.setenv('HOME', str(tmp_path))
    write_image(tmp_path / 'a.png', build_image())
    assert len(WhiteBoxPredictor()('~/a.png')) == len(mmagri.predict(WhiteBoxPredictor(), '~/a.png', out='~/out')) == 1
    assert (tmp_path / 'out' / 'predictions.json').is_file()


def test_memory_does_not_grow_with_the_video(image_directory, tmp_path, capfd):
    def measure_peak_memory(frame_count):
        video = write_video(tmp_path / f'{frame_count}.mp4', frame_count)
        tracemalloc.start()
        main(['predict', 'model', video, '--json', '--out', f'out{frame_count}', '--save', 'pictures', 'json', 'csv'])
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert len(json.loads(capfd.readouterr().out)) == frame_count
        return peak_bytes

    measure_peak_memory(5)
    assert measure_peak_memory(1500) < measure_peak_memory(100) + 200_000  # keeping the records would take 1 MB more


def test_detections_convert_to_supervision():
    converted = mmagri.to_supervision(WhiteBoxPredictor()(build_image()))
    assert converted.area.tolist() == [32 * 32]
    assert (converted.class_id[0], converted.confidence[0], converted['class_name'][0]) == (1, 0.5, '=wéed')
    assert mmagri.to_supervision(Detections.empty(('crop',))).is_empty()


def test_missing_model_error_names_the_path():
    with pytest.raises(ModelError, match='no model at nowhere'):
        mmagri.load_model('nowhere')


def test_loaded_model_rejects_another_img_size():
    model = WhiteBoxPredictor()
    assert mmagri.load_model(model, np.int64(64)) is mmagri.load_model(model, np.array([64, 64])) is model
    with pytest.raises(ConfigError, match=r'has input size \(64, 64\)'):
        mmagri.load_model(model, 128)


def test_progress_bar_does_not_capture_redirected_stdout(image_directory, monkeypatch, capsys):
    monkeypatch.setattr('sys.stderr.isatty', lambda: True)
    monkeypatch.setenv('TERM', 'xterm')
    assert main(['predict', 'model', 'images/a.png']) == 0
    printed = capsys.readouterr()
    assert printed.out == 'images/a.png: 1 =wéed\n' and 'Predicting' in printed.err


class ListSource:
    """A frame source that records the threads from which it is read."""

    __hash__ = None
    frame_rate = None

    def __init__(self, is_live):
        self.is_live, self.frame_count, self.threads = is_live, 3, set()

    def __iter__(self):
        for index in range(self.frame_count):
            self.threads.add(threading.current_thread())
            yield Frame(2 * index, index / 5, build_image(16 * index))


@pytest.mark.parametrize('is_live', [False, True])
def test_custom_frame_source_is_predicted_and_prefetched_unless_live(tmp_path, is_live):
    source = ListSource(is_live)
    stream = mmagri.predict_stream(WhiteBoxPredictor(), source, out=tmp_path)
    assert stream.count_expected_images() == 3
    records = [prediction.to_record() for prediction in stream]
    assert [(record.file, record.frame, record.detections[0].box_xyxy[0]) for record in records] == [
        ('ListSource', 2 * index, 16 * index) for index in range(3)
    ]
    assert (source.threads == {threading.current_thread()}) == is_live
    assert VideoFileSource(tmp_path / 'pictures' / 'ListSource.mp4').frame_count == 11  # 0 to 0.4 s at 25 frames/s


def test_incomplete_frame_source_is_rejected():
    source = ListSource(True)
    del source.is_live
    with pytest.raises(ConfigError, match='needs is_live'):
        mmagri.predict_stream(WhiteBoxPredictor(), source)


def test_registered_format_and_writer_are_used(tmp_path, monkeypatch):
    @contextmanager
    def open_count_writer(directory, classes):
        yield lambda prediction: (directory / 'count.txt').write_text(str(len(prediction.detections)))

    class ConstantBackend:
        def __init__(self, path):
            self.metadata = ExportMetadata(WhiteBoxPredictor.info, Postprocessor(True, 10, None))

        def __call__(self, image):
            return np.float32([[32], [32], [8], [8], [0.1], [0.9]])

    monkeypatch.setitem(sys.modules, 'constant_backend', SimpleNamespace(ConstantBackend=ConstantBackend))
    monkeypatch.setitem(EXPORT_FORMATS, 'constant', ExportFormat('constant_backend:ConstantBackend', suffix='.const'))
    monkeypatch.setitem(WRITERS, 'count', open_count_writer)
    (tmp_path / 'model.const').touch()
    write_image(tmp_path / 'a.png', build_image())
    (record,) = mmagri.predict(tmp_path / 'model.const', tmp_path / 'a.png', out=tmp_path / 'out', save=['count'])
    assert (record.detections[0].class_, record.detections[0].box_xyxy) == ('=wéed', [56, 24, 72, 40])
    assert (tmp_path / 'out' / 'count.txt').read_text() == '1'
