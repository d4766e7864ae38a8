from types import SimpleNamespace

import pytest
from torch import nn

from mmagri.engine.hooks.ema import EMAHook
from mmagri.engine.tasks import DetectionTask


def test_ema_of_the_deployed_model_is_validated_and_saved():
    model, deployed_model = nn.BatchNorm2d(1, momentum=0.03), nn.BatchNorm2d(1)
    task = DetectionTask(model, 'sum')
    task.get_deployed_model = lambda: deployed_model
    runner, hook, checkpoint = SimpleNamespace(model=model, task=task, iter=0), EMAHook(decay=0.15), {}
    hook.before_train(runner)
    for runner.iter, value in enumerate([10, 20, 30]):  # the decay is 0, then 0.1, then 2 / 11 limited to 0.15
        hook.before_train_iter(runner, 0)
        deployed_model.weight.data.fill_(value)
        hook.after_train_iter(runner, 0)
    expected = pytest.approx(0.15 * (0.1 * 10 + 0.9 * 20) + 0.85 * 30)
    assert model.momentum == 3 / 5

    hook.before_val(runner)
    assert model.weight.item() == expected
    hook.after_val(runner)
    hook.before_save_checkpoint(runner, checkpoint)
    assert (model.weight.item(), checkpoint['state_dict']['weight'].item()) == (1, expected)


def test_loaded_batch_norm_starts_at_its_own_momentum_also_after_resume():
    def start_training(checkpoint=None):
        model = nn.Sequential(nn.BatchNorm2d(1, momentum=0.03), nn.BatchNorm2d(1, momentum=0.03))
        runner, hook = SimpleNamespace(model=model, task=DetectionTask(model, 'sum'), iter=0), EMAHook(decay=0.9)
        model[0].running_var.fill_(2)
        if checkpoint:
            model[1].running_var.fill_(2)
            hook.after_load_checkpoint(runner, checkpoint)
        hook.before_train(runner)
        for runner.iter, expected in {0: [0.03, 1], 3: [0.12, 0.5], 12: [0.2, 0.2], 500: [0.03, 0.03]}.items():
            hook.before_train_iter(runner, 0)
            assert [norm.momentum for norm in model] == pytest.approx(expected)
        hook.before_save_checkpoint(runner, checkpoint := {})
        return checkpoint

    start_training(start_training())
