import errno
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mmagri
from mmagri.annotations.reader import read_dataset
from mmagri.cli import main
from mmagri.config.loader import load_config
from mmagri.config.planning import describe_plan, plan_settings
from mmagri.io.drawing import get_class_color
from mmagri.io.images import read_image
from tests.annotations.exports import (
    IMAGE,
    YOLO_TREE,
    build_images,
    build_voc,
    build_yolo_files,
    render_soil,
)


def run_command(capsys, *arguments):
    status = main([*map(str, arguments), '--json'])
    return status, json.loads(capsys.readouterr().out)


def test_check_reports_counts_and_writes_contact_sheets(create_dataset, capsys, tmp_path):
    root = create_dataset(build_yolo_files(4, 'train') | build_yolo_files(2, 'val', start=3))
    status, result = run_command(capsys, 'check', root, '--out', tmp_path)
    assert (status, result['format'], result['images'], result['boxes']) == (0, 'yolo', 6, 6)
    assert result['per_class'] == {'crop': 4, 'weed': 2} and result['splits']['val']['images'] == 2
    assert result['leaked_images'] == 1 and result['near_copies'] == [['val/3.jpg', 'train/3.jpg']]
    assert result['box_size_px']['median'] == 25.6
    sheet = read_image(tmp_path / 'near_copies.png').astype(int)
    left, right = np.hsplit(sheet[:300], 2)
    assert np.abs(left - right).mean() < 6
    assert left[150, 123].tolist() == list(get_class_color(0))  # the left edge: 0.4 * 300 px + the margin
    assert sorted(path.name for path in tmp_path.iterdir()) == ['near_copies.png', 'problems.csv', 'samples.png']


def test_check_lists_every_fatal_problem_and_exits_non_zero(create_dataset, capsys):
    files = build_yolo_files(4) | {'images/0.txt': '5 .5 .5 .1 .1', 'images/1.jpg': b'', 'images/2.txt': '0 9 9 9 9'}
    status, result = run_command(capsys, 'check', create_dataset(files))
    assert status == 1 and not result['ok']
    assert sorted(problem['file'] for problem in result['problems']) == ['images/0.txt', 'images/1.jpg', 'images/2.txt']


def test_problem_table_escapes_formulas(create_dataset, tmp_path):
    mmagri.check(create_dataset(build_images('a.jpg', '=1+1.jpg') | {'a.xml': build_voc('a')}), out=tmp_path)
    assert "\n'=1+1.jpg,no_label" in (tmp_path / 'problems.csv').read_text()


def test_check_does_not_import_torch(create_dataset):
    code = 'import sys; from mmagri.cli import main; sys.exit(main(sys.argv[1:]) or "torch" in sys.modules)'
    process = subprocess.run(
        [sys.executable, '-c', code, 'check', create_dataset(YOLO_TREE)], capture_output=True, text=True
    )
    assert process.returncode == 0 and 'No problems.' in process.stdout


@pytest.mark.parametrize('extra_files', [{}, build_images('images/a.jpg', 'test/b.jpg')])
def test_check_rejects_single_labeled_image(create_dataset, capsys, tmp_path, extra_files):
    root = create_dataset(build_yolo_files(1) | extra_files)
    status, result = run_command(capsys, 'check', root)
    assert (status, result['ok']) == (1, False)
    assert [problem['kind'] for problem in result['problems'] if problem['fatal']] == ['too_few']
    assert mmagri.convert(root, 'coco', tmp_path)['boxes'] == 1


def test_transient_read_error_is_not_cached(create_dataset, monkeypatch):
    root, read_bytes = (
        create_dataset(build_yolo_files(2, 'train') | build_yolo_files(2, 'val', start=1)),
        Path.read_bytes,
    )

    def read_with_io_error(path):
        if path == root / 'val/1.jpg':
            raise OSError(errno.EIO, 'Input/output error')
        return read_bytes(path)

    with monkeypatch.context() as patch:
        patch.setattr(Path, 'read_bytes', read_with_io_error)
        assert not mmagri.check(root)['ok']
    result = mmagri.check(root)
    assert result['ok'] and result['near_copies'] == [['val/1.jpg', 'train/1.jpg']]


def test_closed_stdout_causes_no_traceback(create_dataset):
    read_fd, write_fd = os.pipe()
    os.close(read_fd)
    command = [sys.executable, '-m', 'mmagri', 'check', create_dataset(YOLO_TREE), '--json']
    process = subprocess.run(command, stdout=write_fd, stderr=subprocess.PIPE, text=True)
    os.close(write_fd)
    assert process.returncode == 141 and 'incomplete' in process.stderr and 'Traceback' not in process.stderr


def test_check_result_is_typed_and_serializable(create_dataset):
    result = mmagri.check(create_dataset(YOLO_TREE | {'images/val/c.jpg': IMAGE}))
    assert result.ok and result.splits['val'].images == 2 and result.problems[0].kind == 'no_label'
    assert (result.densest_image.boxes, result.box_size_px.min, result.background_images) == (2, 40, 1)
    assert json.loads(json.dumps(result)) == result


@pytest.mark.parametrize('box_fraction', [0.2, 0.008])
def test_plan_agrees_with_the_plan_of_sprout_quick(create_dataset, box_fraction):
    files = {f'{name}.jpg': render_soil(seed, 900, 600) for seed, name in enumerate(('train/a', 'val/b'))}
    data = create_dataset(
        files | dict.fromkeys(('train/a.txt', 'val/b.txt'), f'0 0.5 0.5 {box_fraction} {box_fraction}')
    )
    dataset, settings = read_dataset(data), load_config('sprout_quick')
    expected, plan = describe_plan(plan_settings(settings, dataset), dataset), mmagri.check(data).plan
    assert (plan.img_size, plan.tile_size, plan.scale) == tuple(
        expected[key] for key in ('img_size', 'tile_size', 'scale')
    )
    assert plan.steps == pytest.approx(expected['steps'], rel=0.1)
    assert (plan.tile_size is None) == (box_fraction == 0.2)
