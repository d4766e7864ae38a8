import sys

import cv2
import numpy as np
import pytest

from mmagri.config.loader import load_config
from mmagri.core.errors import TrainingError
from mmagri.studies.run_store import locate_run

SOURCES = {
    'custom_gates/__init__.py': '',
    'custom_gates/gate.py': 'import json, numpy\nfrom . import layers\ndef build(): import custom_helper, absent\n',
    'custom_gates/layers.py': 'from .constants import WIDTH\n',
    'custom_gates/constants.py': 'WIDTH = 1\n',
    'custom_helper.py': 'import custom_gates.gate\n',
}


@pytest.fixture
def locate_custom_run(tmp_path, monkeypatch):
    (tmp_path / 'custom_gates').mkdir()
    for name, source in SOURCES.items():
        (tmp_path / name).write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / 'base.py').write_text(
        "_base_ = 'mmagri::sprout/sprout_quick.py'\ncustom_imports = dict(imports=['custom_gates.gate'])\nepochs = 2\n"
    )
    (tmp_path / 'row.py').write_text("_base_ = './base.py'\n")
    yield lambda: locate_run(tmp_path, load_config(tmp_path / 'row.py', {'machine.micro_batch': 4}), None, 'data')
    for name in [name for name in sys.modules if name.startswith('custom_gates')]:
        del sys.modules[name]


def test_key_changes_with_every_imported_user_module(locate_custom_run, tmp_path):
    run = locate_custom_run()
    assert len(run.source_hashes) == len(SOURCES)
    run.validate_sources()
    keys = {run.key}
    for name, source in SOURCES.items():
        (tmp_path / name).write_text(source + 'VERSION = 2\n')
        keys.add(locate_custom_run().key)
    assert len(keys) == 1 + len(SOURCES)
    with pytest.raises(TrainingError, match='Module custom_gates has changed'):
        run.validate_sources()


def test_key_follows_base_config_but_not_line_endings_or_unused_modules(locate_custom_run, tmp_path):
    key = locate_custom_run().key
    (tmp_path / 'custom_gates/unused.py').write_text('VERSION = 2\n')
    (tmp_path / 'custom_gates/constants.py').write_bytes(b'WIDTH = 1\r\n')
    assert locate_custom_run().key == key
    (tmp_path / 'base.py').write_text((tmp_path / 'base.py').read_text().replace('epochs = 2', 'epochs = 3'))
    assert locate_custom_run().key != key


@pytest.mark.parametrize(('key', 'name'), [('teacher', 'model.pth'), ('unlabeled', 'a.png')])
def test_key_changes_with_the_content_of_the_teacher_and_of_the_unlabeled_images(tmp_path, key, name):
    cfg, keys = load_config('sprout_quick', {key: str(tmp_path), 'machine.micro_batch': 4}), []
    for size in 8, 9, 8:
        (tmp_path / name).write_bytes(cv2.imencode('.png', np.zeros((size, size), np.uint8))[1].tobytes())
        keys.append(locate_run(tmp_path / 'store', cfg, None, 'data').key)
    assert keys[0] == keys[2] != keys[1]
