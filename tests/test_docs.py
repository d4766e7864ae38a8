"""The commands, Python examples, flags and links in the README and the docs work."""

import itertools
import json
import re
import shlex
import shutil
from pathlib import Path

import cv2
import pytest

import mmagri
from mmagri.cli import main
from mmagri.cli.app import build_parser
from mmagri.config.loader import load_config
from mmagri.io.video import VideoWriter
from mmagri.reports import run_report
from mmagri.synthetic import dataset as synthetic_dataset

ROOT = Path(__file__).parents[1]
MANUAL_PAGES = [ROOT / 'README.md', *sorted(ROOT.glob('docs/*.md'))]
ALL_PAGES = [*MANUAL_PAGES, *sorted([*ROOT.glob('configs/**/README.md'), *ROOT.glob('projects/*/README.md')])]
PROGRAMS = 'mmagri', 'cd', 'labelme'
SHORT_RUN = ['--epochs', '1', '--img-size', '64', '--batch-size', '2', '--tile', 'off']
EXTRA_ARGUMENTS = dict(
    train=SHORT_RUN, study=[*SHORT_RUN, '--seeds', '1'], generate=['--drive', '1', '--mosaic', '1024']
)
# A camera, a download or the user's own orthomosaic.
UNAVAILABLE_INPUTS = {'0', 'boards', 'sprayer.yaml', 'yolov5_s_coco.pth', 'mosaic.tif', 'cropweed/scenes.yaml'}
# Flags of other programs: pip, trtexec, torchrun and the scripts in tools/.
FOREIGN_FLAGS = {'--no-deps', '--fp16', '--parts', '--gpu', '--full-size', '--passes'}


def get_page_id(page):
    return str(page.relative_to(ROOT))


def find_code_blocks(page, language):
    return re.findall(rf'^```{language}\n(.*?)^```', page.read_text('utf-8'), re.M | re.S)


def iter_commands(page):
    """Yield the program and arguments of each call in ``PROGRAMS``. A synopsis has brackets and is skipped."""
    for line in '\n'.join(find_code_blocks(page, '(?:ba)?sh')).replace('\\\n', ' ').splitlines():
        for _, words in itertools.groupby(shlex.split(line, comments=True), lambda word: word in ('|', '>')):
            program, *arguments = words
            if Path(program).name in PROGRAMS and not any('[' in argument for argument in arguments):
                yield Path(program).name, arguments


def list_runnable_commands(page):
    return [(program, arguments) for program, arguments in iter_commands(page) if not UNAVAILABLE_INPUTS & {*arguments}]


def list_runnable_examples(page):
    """Return the Python blocks that are whole programs, which is to say that they import mmagri."""
    return [code for code in find_code_blocks(page, 'python') if re.search(r'^import .*mmagri', code, re.M)]


def correct_labelme_files(directory):
    """Stand in for the annotator: replace the hundreds of boxes of an untrained model by one, and clear the flag."""
    for path in directory.glob('*.json'):
        shape = dict(label='crop', shape_type='rectangle', points=[[20, 20], [200, 200]])
        path.write_text(json.dumps(json.loads(path.read_bytes()) | dict(flags={}, shapes=[shape])))


def list_anchors(page):
    headings = re.findall(r'^#+ (.*)', re.sub(r'^```.*?^```', '', page.read_text('utf-8'), flags=re.M | re.S), re.M)
    return {re.sub(r'[^\w\- ]', '', heading.lower()).replace(' ', '-') for heading in headings}


@pytest.fixture(scope='module')
def user_files(tmp_path_factory):
    """The files that the pages assume. The generated dataset is shrunk, and run reports are not drawn."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(synthetic_dataset, '_DEFAULTS', dict(train=8, val=2, test=2, seed=0))
        patch.setattr(run_report, 'write_run_report', lambda *args, **kwargs: None)
        directory = tmp_path_factory.mktemp('user')
        for name in 'my_field', 'my_export', 'another_field':
            mmagri.convert('generated', 'yolo', directory / name)
        for seed, name in (1, 'unlabeled'), (2, 'more_images'):
            mmagri.convert(f'generated:seed={seed}', 'voc', directory / f'seed{seed}')
            (directory / f'seed{seed}/JPEGImages').rename(directory / name)
        image_paths = sorted((directory / 'my_field/images/val').iterdir())
        shutil.copytree(image_paths[0].parent, directory / 'images')
        for name in 'image.jpg', 'plant.jpg':
            shutil.copy(image_paths[0], directory / name)
        with VideoWriter(directory / 'drive.mp4', 10) as video:
            for path in image_paths:
                video.write(cv2.imread(str(path)))
        work_dir = directory / 'work_dirs/run'
        short_run = dict(epochs=1, img_size=64, batch_size=2, tile='off')
        mmagri.train('sprout_quick', directory / 'my_field', work_dir=work_dir, **short_run)
        shutil.copy(work_dir / 'predictions.json', directory / 'theirs.json')
        study_text = re.findall(r'# gates.yaml\n(.*?)```', (ROOT / 'docs/studies.md').read_text('utf-8'), re.S)[0]
        (directory / 'gates.yaml').write_text(study_text)
        gate_setting = "model = dict(backbone=dict(gate_cfg=dict(type='SEGate')))"
        (directory / 'my_gate.py').write_text(f"_base_ = 'mmagri::esppd/esppd_s_300e.py'\n{gate_setting}")
        yield directory


@pytest.fixture
def user_directory(user_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(user_files, tmp_path / 'user'))


@pytest.mark.parametrize('page', ALL_PAGES, ids=get_page_id)
def test_commands_parse_and_their_configs_load(page):
    for arguments in (arguments for program, arguments in iter_commands(page) if program == 'mmagri'):
        build_parser().parse_args(arguments)
        if arguments[0] == 'train' and not arguments[1].endswith('.py'):
            assert load_config(arguments[1]).epochs > 0


@pytest.mark.parametrize('page', ALL_PAGES, ids=get_page_id)
def test_mentioned_flags_and_source_files_exist(page):
    parsers = build_parser()._subparsers._group_actions[0].choices.values()
    known_flags = FOREIGN_FLAGS.union(*(parser._option_string_actions for parser in parsers))
    text = page.read_text('utf-8')
    assert set(re.findall(r'`(--[a-z][\w-]*)', text)) - known_flags == set()
    packages = '|'.join(path.parent.name for path in ROOT.glob('mmagri/*/__init__.py'))
    source_paths = re.findall(rf'`(?:mmagri/)?((?:{packages})/[\w/]+\.py)`', text)
    assert [path for path in source_paths if not (ROOT / 'mmagri' / path).is_file() and 'my_' not in path] == []


@pytest.mark.parametrize('page', [*ALL_PAGES, ROOT / 'CHANGELOG.md'], ids=get_page_id)
def test_relative_links_resolve(page):
    for path, anchor in re.findall(r'\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)', page.read_text('utf-8')):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in list_anchors(target), f'{path}#{anchor}'


@pytest.mark.parametrize('page', list(filter(list_runnable_commands, MANUAL_PAGES)), ids=get_page_id)
def test_commands_succeed_and_write_their_outputs(page, user_directory, monkeypatch, capsys):
    if page.name == 'prediction.md':
        mmagri.export('work_dirs/run', 'onnx', 'exports')
    for program, arguments in list_runnable_commands(page):
        if program == 'cd':
            monkeypatch.chdir(*arguments)
            continue
        if program == 'labelme':
            correct_labelme_files(Path(arguments[0]))
            continue
        capsys.readouterr()
        assert main([*arguments, *EXTRA_ARGUMENTS.get(arguments[0], [])]) == 0, arguments
        stdout = capsys.readouterr().out
        assert stdout or arguments[0] == 'spray', arguments  # an untrained model opens no valve
        if '--json' in arguments:
            assert json.loads(stdout), arguments
        for flag, value in itertools.pairwise(arguments):
            if flag in ('--out', '--work-dir'):
                assert any(Path(value).iterdir()), arguments


@pytest.mark.parametrize('page', list(filter(list_runnable_examples, MANUAL_PAGES)), ids=get_page_id)
def test_python_examples_run(page, user_directory, monkeypatch):
    """Training is shortened, and a video replaces the camera."""
    train, predict_stream = mmagri.train, mmagri.predict_stream
    short_run = dict(epochs=1, img_size=64, batch_size=2, tile='off')
    monkeypatch.setattr(mmagri, 'train', lambda *args, **kwargs: train(*args, **kwargs | short_run))
    monkeypatch.setattr(
        mmagri, 'predict_stream', lambda model, source: predict_stream(model, 'drive.mp4' if source == 0 else source)
    )
    for code in list_runnable_examples(page):
        exec(compile(code, page.name, 'exec'), {})
