import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np

import mmagri

PROJECT = Path(__file__).parents[2] / 'projects' / 'example_project'


def test_external_module_is_counted_trained_and_loaded_from_checkpoint(tmp_path, monkeypatch):
    project, site = shutil.copytree(PROJECT, tmp_path / 'project'), tmp_path / 'site'
    offline_flags = ['--no-index', '--no-deps', '--no-build-isolation']
    subprocess.run(
        [sys.executable, '-m', 'pip', 'install', '-q', *offline_flags, '--target', site, project], check=True
    )
    monkeypatch.syspath_prepend(site)
    config = project / 'configs' / 'esppd_eca_quick.py'

    baseline, ablation = mmagri.flops('esppd_s_quick', config, shape=64)
    assert ablation['params'] == baseline['params'] - 160_106 + 16 * 3

    run = mmagri.train(config, 'generated:train=4,val=1,test=0', epochs=1, img_size=64, work_dir=tmp_path / 'run')
    cv2.imwrite(str(tmp_path / 'soil.png'), np.full((48, 64, 3), 90, np.uint8))
    predicted = subprocess.run(
        [sys.executable, '-m', 'mmagri', 'predict', run['checkpoint'], 'soil.png', '--score', '0.0001', '--json'],
        cwd=tmp_path,
        env=os.environ | {'PYTHONPATH': os.pathsep.join(map(str, (site, PROJECT.parents[1])))},
        stdout=subprocess.PIPE,
        check=True,
    )
    assert json.loads(predicted.stdout)[0]['detections']
