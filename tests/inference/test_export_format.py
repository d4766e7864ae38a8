from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmagri.core.errors import ModelError
from mmagri.inference.export_format import ExportMetadata, find_export
from mmagri.inference.postprocessing import Postprocessor
from mmagri.structures.model_info import DataSource, ModelInfo

VERSION_1_YAML = """
mmagri:
  format_version: 1
  bf16: false
  checksums: {model.bin: 7}
  info:
    name: detector
    classes: [crop, weed]
    input_size: [240, 320]
    centred: false
    min_size: 64
    stride: 16
    max_detections: 300
    score_threshold: 0.5
    data: {format: yolo, held_out: {val: [a.jpg]}, source: generated}
  selection: {candidates: 30000, class_agnostic: false, multi_label: true, nms_iou: 0.7}
"""
PATH = Path('model.onnx')


def test_version_1_metadata_is_read():
    metadata = ExportMetadata.from_yaml(VERSION_1_YAML, PATH)
    assert metadata.info.data == DataSource('generated', 'yolo', {'val': ['a.jpg']})
    assert (metadata.info.input_size, metadata.selection) == ((240, 320), Postprocessor(True, 30000, 0.7))


def test_metadata_holds_no_path_or_file_name():
    text = ExportMetadata.from_yaml(VERSION_1_YAML.replace('generated', '/home/field'), PATH).to_yaml()
    assert [value for value in ('field', 'a.jpg', 'detector') if value in text] == []


@pytest.mark.parametrize(
    ('valid', 'modified'),
    [('threshold: 0.5', 'threshold: 0.4'), ('0: crop', '0: weed'), ('version: 2', 'version: 1'), ('checksum:', '#')],
)
def test_modified_metadata_is_rejected(valid, modified):
    text = ExportMetadata.from_yaml(VERSION_1_YAML, PATH).to_yaml()
    assert ExportMetadata.from_yaml(text.replace('\n', '\r\n'), PATH).info.score_threshold == 0.5
    with pytest.raises(ModelError, match=r'model\.onnx is corrupt'):
        ExportMetadata.from_yaml(text.replace(valid, modified), PATH)


def test_model_info_round_trips_with_descriptors():
    data = DataSource(None, 'yolo', train_descriptors='A' * 124, held_out_descriptors={'val': 'B' * 248})
    metadata = ExportMetadata(ModelInfo('model', ('crop',), (64, 64), 32, data=data), Postprocessor(False, 10, None))
    assert ExportMetadata.from_yaml(metadata.to_yaml(), PATH) == metadata


@given(st.lists(st.text(), min_size=1, max_size=3), st.floats(0, 1), st.none() | st.integers(1, 8192))
def test_metadata_round_trips_through_yaml(classes, threshold, tile_size):
    info = ModelInfo('model', classes, (64, 96), 32, score_threshold=threshold, tile_size=tile_size)
    metadata = ExportMetadata(info, Postprocessor(False, 10, None))
    assert ExportMetadata.from_yaml(metadata.to_yaml(), PATH) == metadata
    assert ('tile_size' in info.to_dict()) == (tile_size is not None)


@pytest.mark.parametrize(
    ('valid', 'invalid', 'message'),
    [
        ('score_threshold: 0.5', 'score_threshold: .nan', r'info\.score_threshold'),
        ('[240, 320]', '[240]', r'info\.input_size'),
        ('[crop, weed]', 'crop', r'info\.classes'),
        ('centred', 'centre', r'info\.centre'),
        ('nms_iou: 0.7', 'nms_iou: 7', r'selection\.nms_iou'),
        ('format_version: 1', 'format_version: 3', 'Upgrade mmagri'),
        ('mmagri:', 'other:', 'not written by `mmagri export`'),
    ],
)
def test_invalid_metadata_is_rejected_on_one_line(valid, invalid, message):
    with pytest.raises(ModelError, match=rf'^model\.onnx .*{message}.*\Z'):
        ExportMetadata.from_yaml(VERSION_1_YAML.replace(valid, invalid), PATH)


def test_model_info_is_validated_by_replace_and_from_dict():
    info = ModelInfo('model', ('crop',), (64, 64), 32, data=DataSource('/non-utf8/\udcff', 'yolo'))
    assert ModelInfo.from_dict(info.to_dict()) == info
    with pytest.raises(ValueError, match='tile_size'):
        replace(info, tile_size=0)
    with pytest.raises(ValueError, match=r'^stride: .*; max_detections: .*\Z'):
        ModelInfo.from_dict(info.to_dict() | {'stride': 0, 'max_detections': 'many'})


def test_find_export_resolves_member_files_and_parent_directories(tmp_path):
    export_path = tmp_path / 'a_ncnn_model'
    export_path.mkdir()
    for name in 'model.ncnn.param', 'metadata.yaml', 'notes.txt':
        (export_path / name).touch()
    assert {find_export(path) for path in (tmp_path, export_path, export_path / 'metadata.yaml')} == {export_path}
    assert find_export(export_path / 'notes.txt') is None
    (tmp_path / 'a.onnx').touch()
    with pytest.raises(ModelError, match='several exports'):
        find_export(tmp_path)
    (tmp_path / 'best.pth').touch()
    assert find_export(tmp_path) is None
