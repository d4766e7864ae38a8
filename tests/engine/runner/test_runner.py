import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from mmengine.config import Config
from mmengine.hooks import Hook
from mmyolo.registry import RUNNERS

import mmagri
import mmagri.engine.runner
from mmagri.core.errors import TrainingError


def build_runner(run, work_dir, **options):
    cfg = Config.fromfile(Path(run['work_dir'], 'config.py'), format_python_code=False)
    cfg.merge_from_dict(dict(work_dir=str(work_dir), experiment_name=work_dir.name, **options))
    return RUNNERS.build(cfg)


def test_saved_config_validates_without_training(short_run, tmp_path):
    metrics = build_runner(short_run, tmp_path, load_from=short_run['checkpoint']).val()
    last_row = json.loads(Path(short_run['work_dir'], 'history.json').read_text())[-1]
    assert metrics == {name: last_row[name] for name in metrics} != {}


def test_hook_state_that_needs_pickle_is_rejected(short_run, tmp_path):
    class ArrayHook(Hook):
        def before_save_checkpoint(self, runner, checkpoint):
            checkpoint['counts'] = dict(values=[np.zeros(2)])

    runner = build_runner(short_run, tmp_path)
    runner.register_hook(ArrayHook())
    with pytest.raises(TrainingError, match=r"ndarray in checkpoint\['counts'\]"):
        runner.train()
    assert not (tmp_path / 'last.pth').exists()


def test_model_trained_on_windows_is_scored_on_whole_images(converged_run, tiny_config, squares, tmp_path):
    # Each image is a 2 by 2 grid of 96x72 images, so a window has the scale at which `converged_run` was trained.
    data = squares(tmp_path / 'data', dict(train=16, val=3))
    for path in data.glob('images/*/*.png'):
        cv2.imwrite(str(path), np.tile(cv2.imread(str(path)), (2, 2, 1)))
        label_path = data / 'labels' / path.parent.name / f'{path.stem}.txt'
        rows = np.loadtxt(label_path)
        rows = np.vstack([(rows + np.array([0, x, y, 0, 0])) / (1, 2, 2, 2, 2) for x in (0, 1) for y in (0, 1)])
        np.savetxt(label_path, rows, fmt=['%d', *['%f'] * 4])
    options = {'tile_size': 96, 'augment.mosaic': 0, 'augment.mixup': 0, 'augment.scale': 0.1, 'optimizer.lr': 1e-5}
    run = mmagri.train(
        tiny_config, data, epochs=1, weights=converged_run['checkpoint'], work_dir=tmp_path / 'run', cfg_options=options
    )

    last = torch.load(tmp_path / 'run' / 'last.pth', weights_only=True)['mmagri']
    validation_map50 = last['training']['history'][-1]['mAP50']
    assert last['info']['tile_size'] == 96 and validation_map50 > 0.8
    assert build_runner(run, tmp_path / 'test', load_from=run['checkpoint']).test()['mAP50'] == validation_map50
    assert run['mAP50'] == pytest.approx(validation_map50, abs=0.1)
