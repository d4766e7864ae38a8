"""The task, batch transform and hook of docs/training_internals.md work through train, resume and test."""

import re
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.optim.optimizer import register_optimizer_step_pre_hook

import mmagri
from mmagri.core.errors import ConfigError
from mmagri.engine.tasks import TASKS, build_task

DOCS_PAGE = Path(__file__).parents[3] / 'docs' / 'training_internals.md'


def read_training_state(work_dir):
    return torch.load(work_dir / 'last.pth', weights_only=True)['mmagri']['training']


def read_deployed_weights(work_dir):
    return torch.load(Path(work_dir, 'model.pth'), weights_only=True)['state_dict']


def test_documented_extensions_train_resume_and_are_not_deployed(short_run, tiny_config, data, tmp_path, monkeypatch):
    sources = dict(re.findall(r'```python\n# (\w+)\.py\n(.*?)```', DOCS_PAGE.read_text(), re.DOTALL))
    for module_name, source in sources.items():
        (tmp_path / f'{module_name}.py').write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    task_cfg = dict(type='FeatureDistillationTask', teacher=short_run['work_dir'], student_channels=128)
    task_cfg |= dict(teacher_channels=128, batch_transforms=[dict(type='RandomChannelGain')])
    config = tmp_path / 'student.py'
    config.write_text(
        f'{tiny_config.read_text()}custom_imports = dict(imports={list(sources)})\ntask = {task_cfg}\n'
        "custom_hooks = [dict(type='BoxCounterHook')]\n"
    )
    remaining_steps = iter([True, True, False])

    def interrupt_second_epoch(*args):
        if not next(remaining_steps):
            raise KeyboardInterrupt

    mmagri.train(config, data, epochs=2, work_dir=tmp_path / 'reference')
    with register_optimizer_step_pre_hook(interrupt_second_epoch), pytest.raises(KeyboardInterrupt):
        mmagri.train(config, data, epochs=2, work_dir=tmp_path / 'resumed')
    interrupted_state = read_training_state(tmp_path / 'resumed')
    result = mmagri.train(config, data, epochs=2, work_dir=tmp_path / 'resumed', resume=True)

    state, expected_state = read_training_state(tmp_path / 'resumed'), read_training_state(tmp_path / 'reference')
    for key in 'weights', 'task', 'box_count':
        torch.testing.assert_close(state[key], expected_state[key], rtol=0, atol=0)
    assert state['box_count'] > interrupted_state['box_count'] > 0
    assert [row['loss_distill'] > 0 for row in state['history']] == [True, True]
    assert not torch.equal(state['task']['adapter.weight'], interrupted_state['task']['adapter.weight'])
    teacher_weights = read_deployed_weights(short_run['work_dir'])
    assert all(torch.equal(state['task'][f'teacher.{key}'], value) for key, value in teacher_weights.items())

    weights = read_deployed_weights(tmp_path / 'resumed')
    assert weights.keys() == teacher_weights.keys()
    torch.testing.assert_close(weights, read_deployed_weights(tmp_path / 'reference'), rtol=0, atol=0)
    monkeypatch.delitem(TASKS.module_dict, 'FeatureDistillationTask')
    assert mmagri.test(result['checkpoint'])['mAP50_95'] == result['mAP50_95']


@pytest.mark.parametrize(
    ('task_cfg', 'message'),
    [(dict(type='DetectonTask'), "did you mean 'DetectionTask'"), (dict(type='DetectionTask', alpha=1), "'alpha'")],
)
def test_invalid_task_config_is_rejected(task_cfg, message):
    with pytest.raises(ConfigError, match=message):
        build_task(task_cfg, nn.Identity(), 'sum')
