import json
import os
import resource
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
import torch
import yaml
from PIL import Image

import mmagri
from mmagri.checkpoint.builder import build_model
from mmagri.checkpoint.format import load_checkpoint
from mmagri.cli import main
from mmagri.cli.commands.export import _format_owl_settings
from mmagri.config.loader import load_config
from mmagri.core.errors import ConfigError, DataError, ModelError
from mmagri.core.packages import import_without_telemetry
from mmagri.deploy.exporters import EXPORTERS, Exporter
from mmagri.deploy.graph import DetectorGraph
from mmagri.engine.precision import has_bfloat16
from mmagri.io.images import read_image
from mmagri.structures.model_info import DataSource, ModelInfo

FORMATS = 'onnx', 'openvino', 'ncnn'
SPROUT, ESPPD, YOLO_EV, YOLOV8_N = 'sprout_quick', 'esppd_s_300e', 'yolo_ev_n_300e_voc', 'yolov8_n_300e'
SIZES = {'ssd_vgg16_300e': (300, 300)}
SIZE = 128, 192
DEFAULT_CASES = [(config, format) for config in (SPROUT, ESPPD, YOLO_EV) for format in FORMATS] + [
    (config, 'onnx')
    for config in ('yolov5_s_300e', 'yolov10_s_300e', 'yolov3_300e', 'ssd_vgg16_300e', 'rtdetr_r18_300e')
]
OTHER_YOLOS = 'yolov3', 'yolov4', 'yolov5_s', 'yolov6_m', 'yolov7_l', 'yolov8_n', 'yolov9_s', 'yolov10_s'
OTHER_GATES = 'esppd_emcbam', 'esppd_emema', 'esppd_emse'
SLOW_CASES = [
    pytest.param(*pair, marks=pytest.mark.slow)
    for name in (*OTHER_YOLOS, *OTHER_GATES, 'sprout_imagenet')
    for format in FORMATS
    if (pair := (f'{name}_300e', format)) not in DEFAULT_CASES
]


@pytest.fixture(scope='module')
def get_export(save_untrained, tmp_path_factory):
    @cache
    def create(config, format):
        size = SIZES.get(config, SIZE)
        checkpoint = save_untrained(config, size[0])
        return checkpoint, mmagri.export(checkpoint, format, tmp_path_factory.mktemp('my exports é'), img_size=size)

    return create


def assert_same_boxes(actual, expected, tolerance_px=0.1):
    """Nearly tied scores may change order, so each box is matched against all."""
    assert len(actual) == pytest.approx(len(expected), rel=0.02)
    same = (
        (np.abs(expected.boxes_xyxy[:, None] - actual.boxes_xyxy).max(axis=2) < tolerance_px)
        & (np.abs(expected.scores[:, None] - actual.scores) < 1e-4)
        & (expected.labels[:, None] == actual.labels)
    )
    assert same.any(axis=1).mean() > 0.97


@pytest.mark.parametrize(('config', 'format'), DEFAULT_CASES + SLOW_CASES)
def test_export_reproduces_checkpoint_detections(get_export, dataset, config, format):
    checkpoint, result = get_export(config, format)
    reference, export = mmagri.load_model(checkpoint, result['input_size']), mmagri.load_model(result['path'])
    image = cv2.resize(read_image(dataset.images[0].path), (1280, 720))
    expected = reference(image, 0.001)
    assert export.info == reference.info
    assert len(expected) > 10
    assert_same_boxes(export(image, 0.001), expected)
    with pytest.raises(AssertionError):  # the tolerance is tight enough to detect swapped red and blue channels
        assert_same_boxes(export(image[..., ::-1].copy(), 0.001), expected)
    assert result['parity']['agreement'] == 1


@pytest.mark.parametrize('format', FORMATS)
def test_export_contains_no_source_path(get_export, format):
    output_directory = Path(get_export(SPROUT, format)[1]['path']).parent
    contents = b''.join(path.read_bytes() for path in output_directory.rglob('*') if path.is_file())
    assert b'format_version' in contents
    for package in mmagri, torch:
        assert os.fsencode(Path(package.__file__).parent) not in contents
    assert b'stack_trace' not in contents


def test_onnx_export_has_the_documented_opset_and_interface(get_export):
    model = onnx.load(get_export(ESPPD, 'onnx')[1]['path'])
    assert [(opset.domain, opset.version) for opset in model.opset_import] == [('', 17)]
    shape_by_name = {
        value.name: [dim.dim_value for dim in value.type.tensor_type.shape.dim]
        for value in (*model.graph.input, *model.graph.output)
    }
    assert shape_by_name == {'images': [1, 3, *SIZE], 'output0': [1, 6, 504]}


def test_ncnn_export_keeps_fused_layers_and_blob_names(get_export):
    param_path = Path(get_export(ESPPD, 'ncnn')[1]['path'], 'model.ncnn.param')
    layers = [line.split() for line in param_path.read_text().splitlines()[2:]]
    layer_counts = Counter(layer[0] for layer in layers)
    expected_counts = {'Swish': 95, 'GELU': 11, 'SDPA': 9, 'LayerNorm': 12, 'ConvolutionDepthWise': 16, 'Sigmoid': 1}
    assert {layer_type: layer_counts[layer_type] for layer_type in expected_counts} == expected_counts
    assert 'in0' in layers[0]
    assert 'out0' in layers[-1]


@pytest.mark.parametrize('options', [['ncnn'], ['openvino', '--int8']], ids=' '.join)
def test_export_prints_no_library_diagnostics_and_needs_no_onnxruntime(save_untrained, tmp_path, options):
    script = "import sys; sys.modules['onnxruntime'] = None; from mmagri.cli import run_and_exit; run_and_exit()"
    arguments = ['export', save_untrained(SPROUT, SIZE[0]), '--out', tmp_path, '--json', '--format', *options]
    environment = os.environ | {'PYTHONPATH': os.pathsep.join(sys.path)}
    process = subprocess.run(
        [sys.executable, '-c', script, *arguments], env=environment, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    assert json.loads(process.stdout)['format'] == options[0]
    own_prefixes = 'Converting ', 'Calibrating on ', 'Verifying on '
    assert [line for line in process.stderr.splitlines() if not line.startswith(own_prefixes)] == []


@pytest.mark.parametrize(
    ('format', 'forward', 'cause'),
    [
        ('onnx', lambda self, images: images if images.sum() > 0 else -images, 'data-dependent'),
        ('openvino', lambda self, images: images.lgamma(), 'No ONNX function found'),
        ('ncnn', lambda self, images: images.argmax(dim=1).float(), 'does not implement: ArgMax'),
    ],
    ids=['torch.export', 'torch.onnx', 'pnnx'],
)
def test_conversion_failure_is_one_line(save_untrained, tmp_path, monkeypatch, capfd, format, forward, cause):
    checkpoint = save_untrained(SPROUT, SIZE[0])
    monkeypatch.setattr(DetectorGraph, 'forward', forward)
    capfd.readouterr()
    assert main(['export', str(checkpoint), '--format', format, '--out', str(tmp_path)]) == 1
    _, error_line = capfd.readouterr().err.splitlines()
    assert 'does not convert to' in error_line
    assert cause in error_line
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ('format', 'package'), [('onnx', 'onnxruntime'), ('openvino', 'onnxscript'), ('ncnn', 'onnx'), ('ncnn', 'pnnx')]
)
def test_missing_converter_is_one_line_with_the_install_command(tmp_path, monkeypatch, capsys, format, package):
    monkeypatch.setitem(sys.modules, package, None)
    assert main(['export', str(tmp_path / 'model.pth'), '--format', format, '--out', str(tmp_path)]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert f'pip install {package}' in line


def test_single_class_anchor_head_exports_to_ncnn(save_untrained, tmp_path):
    assert mmagri.export(save_untrained('yolov5_s_300e', 64, ()), 'ncnn', tmp_path)['parity']['agreement'] == 1


def test_int8_quantizes_network_but_not_decoding(save_untrained, tmp_path, capsys):
    arguments = ['export', str(save_untrained(YOLOV8_N, 64)), '--format', 'openvino', '--int8', '--out', str(tmp_path)]
    assert main([*arguments, '--json']) == 0
    result = json.loads(capsys.readouterr().out)
    assert result['path'] == str(tmp_path / 'yolov8_n_300e_int8_openvino_model')
    assert 1e-4 < result['parity']['max_score_error'] < 0.1
    assert (Path(result['path']) / 'model.bin').stat().st_size < 4e6  # three million weights, of item byte each
    assert len(np.unique(mmagri.load_model(tmp_path).backend(np.zeros((64, 64, 3), np.uint8))[:4])) > 256


def test_ncnn_directory_has_open_weed_locator_layout(get_export):
    directory = Path(get_export(ESPPD, 'ncnn')[1]['path'])
    assert directory.name == 'esppd_s_300e_ncnn_model'
    assert sorted(path.name for path in directory.iterdir()) == ['metadata.yaml', 'model.ncnn.bin', 'model.ncnn.param']
    metadata = yaml.safe_load((directory / 'metadata.yaml').read_text())
    assert [metadata[key] for key in ('task', 'stride', 'batch', 'imgsz')] == ['detect', 32, 1, [128, 192]]
    assert metadata['names'][1] == 'wéed: [x]'
    output = mmagri.load_model(directory / 'model.ncnn.param').backend(np.zeros((*SIZE, 3), np.uint8))
    assert output.shape == (6, 16 * 24 + 8 * 12 + 4 * 6)


@pytest.mark.parametrize('format', FORMATS)
def test_export_runs_without_torch_or_telemetry_on_rotated_image(get_export, dataset, tmp_path, format):
    checkpoint, result = get_export(YOLO_EV, format)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.open(dataset.images[0].path).resize((720, 1280)).save(tmp_path / 'turned.jpg', exif=exif)
    (tmp_path / 'home').mkdir()
    script = "import sys; sys.modules['torch'] = None; from mmagri.cli import main; sys.exit(main())"
    command = [sys.executable, '-c', script, 'predict', result['path'], tmp_path / 'turned.jpg', '--json']
    # The runtimes send no telemetry in CI. When they do send it, they first store an id in the home directory.
    environment = {'HOME': str(tmp_path / 'home'), 'PYTHONPATH': os.pathsep.join(sys.path), 'OMP_NUM_THREADS': '1'}
    (record,) = json.loads(subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout)
    expected = mmagri.load_model(checkpoint, SIZE)(tmp_path / 'turned.jpg')
    assert (record['width'], record['height']) == (1280, 720)
    np.testing.assert_allclose(
        [item['box_xyxy'] for item in record['detections'][:3]], expected.boxes_xyxy[:3], atol=0.1
    )
    assert not list((tmp_path / 'home').rglob('*'))


def test_nncf_has_no_telemetry_to_send_with():
    import_without_telemetry('nncf', 'This test')
    assert sys.modules['openvino_telemetry'] is None


@pytest.mark.parametrize(('format', 'package'), [('onnx', 'onnxruntime'), ('openvino', 'openvino'), ('ncnn', 'ncnn')])
def test_missing_runtime_is_one_line_with_the_install_command(
    get_export, dataset, monkeypatch, capsys, format, package
):
    path = get_export(YOLO_EV, format)[1]['path']
    capsys.readouterr()
    monkeypatch.setitem(sys.modules, package, None)
    assert main(['predict', path, str(dataset.images[0].path)]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith(f'pip install {package}')


@pytest.mark.parametrize('format', FORMATS)
def test_rejects_truncated_export(get_export, tmp_path, format):
    shutil.copytree(Path(get_export(YOLO_EV, format)[1]['path']).parent, tmp_path / 'copy')
    weights = max((path for path in tmp_path.rglob('*') if path.is_file()), key=lambda path: path.stat().st_size)
    weights.write_bytes(weights.read_bytes()[:100_000])
    with pytest.raises(ModelError, match='Copy the whole export again'):
        mmagri.load_model(tmp_path / 'copy')


@pytest.mark.parametrize('format', FORMATS)
def test_rejects_export_with_one_changed_bit(get_export, tmp_path, format):
    shutil.copytree(Path(get_export(YOLO_EV, format)[1]['path']).parent, tmp_path / 'copy')
    weights = max((path for path in tmp_path.rglob('*') if path.is_file()), key=lambda path: path.stat().st_size)
    content = bytearray(weights.read_bytes())
    content[len(content) // 2] ^= 1
    weights.write_bytes(content)
    with pytest.raises(ModelError, match=rf'{YOLO_EV}.* is corrupt'):
        mmagri.load_model(tmp_path / 'copy')


@pytest.mark.parametrize('format', ['onnx', *(pytest.param(name, marks=pytest.mark.slow) for name in FORMATS[1:])])
def test_full_disk_is_one_error_and_leaves_no_file(save_untrained, tmp_path, format):
    checkpoint, limits = save_untrained(SPROUT, SIZE[0]), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, limits[1]))
    try:
        with pytest.raises(ModelError, match=r'sprout_quick.* could not be written .* free space'):
            mmagri.export(checkpoint, format, tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ('classes', 'plain_advice', 'hybrid_advice'),
    [
        (['Crop', 'weeds'], 'detect_classes = weeds', 'detect_classes = Crop'),
        (['weed'], 'detect_classes = weed', 'do not use this mode, because'),
        (['crop'], 'do not use this mode, because', 'detect_classes = crop'),
        (['beet', 'thistle', 'weed'], 'to the weed classes only', 'to the crop classes only'),
    ],
)
def test_open_weed_locator_advice_depends_on_its_mode(classes, plain_advice, hybrid_advice):
    _, plain_line, hybrid_line, _ = _format_owl_settings(classes, 0.3, [320, 416]).splitlines()
    assert 'plain mode' in plain_line and plain_advice in plain_line
    assert 'hybrid mode' in hybrid_line and hybrid_advice in hybrid_line


def test_rejects_other_input_size_or_format_version(get_export, tmp_path):
    directory = shutil.copytree(get_export(YOLO_EV, 'ncnn')[1]['path'], tmp_path / 'copy')
    assert mmagri.load_model(directory, SIZE).info.input_size == SIZE
    with pytest.raises(ConfigError, match='only images of 128 by 192'):
        mmagri.load_model(directory, 128)
    metadata = directory / 'metadata.yaml'
    metadata.write_text(metadata.read_text().replace('format_version: 2', 'format_version: 3'))
    with pytest.raises(ModelError, match='Upgrade mmagri'):
        mmagri.load_model(directory)


def test_export_map_equals_checkpoint_map_on_model_labeled_data(save_untrained, dataset, tmp_path):
    checkpoint, data = save_untrained(YOLOV8_N, 64), tmp_path / 'data'
    images = shutil.copytree(dataset.images[0].path.parent, tmp_path / 'source')
    mmagri.predict(checkpoint, images, score=0.5, out=data, save=['labels'])
    images.rename(data / 'images')
    result = mmagri.export(checkpoint, 'onnx', tmp_path / 'out', data=data)
    scores = [result['parity']['before'], result['parity']['after'], mmagri.test(result['path'], data)]
    assert scores[0]['mAP50_95'] > 0.9
    assert [item['mAP50_95'] for item in scores] == pytest.approx([scores[0]['mAP50_95']] * 3, abs=0.002)
    assert result['parity']['leaked_images'] == scores[2]['leaked_images'] == 4


def test_export_finds_its_data_only_on_the_writing_machine(save_untrained, dataset, tmp_path, monkeypatch):
    data = shutil.copytree(dataset.images[0].path.parents[2], tmp_path / 'private_field')
    checkpoint = load_checkpoint(save_untrained(SPROUT, SIZE[0]))
    info = replace(checkpoint.info, name='private_config', data=DataSource(str(data), 'yolo'))  # as in version 1
    replace(checkpoint, info=info).save(tmp_path / 'model.pth')
    path = Path(mmagri.export(tmp_path / 'model.pth', 'onnx', tmp_path / 'out').path)
    assert path.name == 'private_config.onnx' and b'private' not in path.read_bytes()
    assert mmagri.test(path.rename(tmp_path / 'renamed.onnx')).data == str(data)

    monkeypatch.setenv('MMAGRI_CACHE', str(tmp_path / 'other_machine'))
    with pytest.raises(DataError, match='--data'):
        mmagri.test(tmp_path / 'renamed.onnx')
    assert mmagri.test(tmp_path / 'renamed.onnx', data, split='all').leaked_images == 4


def test_existing_export_is_not_overwritten(get_export):
    checkpoint, result = get_export(YOLO_EV, 'onnx')
    with pytest.raises(ConfigError, match='never overwritten'):
        mmagri.export(checkpoint, 'onnx', Path(result['path']).parent)


@pytest.mark.parametrize('defect', ['zero scores', 'does not load'])
def test_defective_export_raises_and_leaves_no_file(save_untrained, tmp_path, monkeypatch, defect):
    if defect == 'zero scores':
        forward, mask = DetectorGraph.forward, torch.tensor([1.0, 1, 1, 1, 0, 0])[:, None]
        monkeypatch.setattr(DetectorGraph, 'forward', lambda self, images: forward(self, images) * mask)
    else:
        monkeypatch.setitem(EXPORTERS, 'onnx', Exporter(lambda graph, path: path.write_bytes(b'junk'), ()))
    with pytest.raises(ModelError, match='reproduces only 0%' if defect == 'zero scores' else defect):
        mmagri.export(save_untrained(YOLOV8_N, 64), 'onnx', tmp_path / 'out')
    assert not list(tmp_path.iterdir())


def test_model_without_dataset_is_verified_but_not_quantized(save_untrained, tmp_path, capsys):
    checkpoint = load_checkpoint(save_untrained(YOLOV8_N, 64))
    info = replace(checkpoint.info, name='../up', data=DataSource('/gone', 'yolo'))
    replace(checkpoint, info=info).save(tmp_path / 'model.pth')
    with pytest.raises(DataError, match=r'calibrated on the training images.*--data'):
        mmagri.export(tmp_path, 'openvino', tmp_path / 'out', int8=True)
    assert main(['export', str(tmp_path), '--format', 'ncnn', '--out', str(tmp_path / 'out')]) == 0
    text = capsys.readouterr().out
    assert ['mAP' in text, 'generated' in text, 'detect_classes' in text] == [False, True, True]
    assert [path.name for path in (tmp_path / 'out').iterdir()] == ['___up_ncnn_model']


@pytest.mark.parametrize(
    ('format', 'int8', 'message'), [('onxx', False, "did you mean 'onnx'"), ('ncnn', True, '--int8 is for OpenVINO')]
)
def test_rejects_invalid_request(tmp_path, format, int8, message):
    with pytest.raises(ConfigError, match=message):
        mmagri.export(tmp_path / 'model.pth', format, tmp_path, int8=int8)


def test_rejects_two_stage_detector():
    with torch.device('meta'):
        model = build_model(load_config('faster_rcnn_r50_scratch_300e'))
    with pytest.raises(ModelError, match=r'two-stage.*RoIAlign'):
        DetectorGraph(model, ModelInfo('faster_rcnn', ('crop',), (64, 64), 32))


def test_bf16_is_opt_in_and_decodes_boxes_in_float32(get_export, dataset, tmp_path):
    checkpoint, float_result = get_export(SPROUT, 'openvino')
    result = mmagri.export(checkpoint, 'openvino', tmp_path, bf16=True, img_size=SIZE)
    assert Path(result['path']).name == 'sprout_quick_bf16_openvino_model'
    image = cv2.resize(read_image(dataset.images[0].path), SIZE[::-1])
    exact, rounded = (mmagri.load_model(item['path']).backend(image) for item in (float_result, result))
    assert np.array_equal(exact, rounded) != has_bfloat16(torch.device('cpu'))
    assert np.abs(rounded[:2] - exact[:2]).mean() < 0.1  # in bfloat16, a coordinate past 128 moves in whole pixels


@pytest.mark.parametrize(
    ('format', 'options', 'message'),
    [('ncnn', dict(bf16=True), '--bf16 is for OpenVINO'), ('openvino', dict(bf16=True, int8=True), 'not both')],
)
def test_rejects_unsupported_precision(save_untrained, tmp_path, format, options, message):
    with pytest.raises(ConfigError, match=message):
        mmagri.export(save_untrained(YOLOV8_N, 64), format, tmp_path, **options)


def test_export_of_tiled_model_keeps_tile_size_and_reproduces_detections(save_untrained, dataset, tmp_path):
    checkpoint = load_checkpoint(save_untrained(SPROUT, SIZE[0]))
    replace(checkpoint, info=replace(checkpoint.info, tile_size=384)).save(tmp_path / 'model.pth')
    export = mmagri.load_model(mmagri.export(tmp_path / 'model.pth', 'onnx', tmp_path / 'out').path)
    assert export.info.tile_size == 384 and export.info.scale == SIZE[0] / 384
    expected = mmagri.load_model(tmp_path / 'model.pth')(dataset.images[0].path, 0.001)
    assert len(expected) > 3
    assert_same_boxes(export(dataset.images[0].path, 0.001), expected)
