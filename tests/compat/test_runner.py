import multiprocessing
import random
from contextlib import suppress

import cv2
import numpy as np
import pytest
import torch
from mmengine.hooks import Hook
from mmengine.logging import MMLogger
from mmengine.model import BaseModel

from mmagri.compat.runner import IsolatedRunner, preserve_process_state


class LinearModel(BaseModel):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(1, 1)

    def forward(self, inputs, mode):
        return dict(loss=self.linear(inputs).sum())


def get_process_state():
    return dict(
        python_rng=random.getstate(),
        numpy_rng=np.random.get_state()[1].tobytes(),
        torch_rng=torch.get_rng_state().numpy().tobytes(),
        start_method=multiprocessing.get_start_method(allow_none=True),
        cudnn_benchmark=torch.backends.cudnn.benchmark,
        opencv_threads=cv2.getNumThreads(),
        logger=MMLogger.get_current_instance(),
    )


@pytest.mark.parametrize('interrupt', [False, True])
def test_runner_settings_apply_only_during_training(tmp_path, capsys, interrupt):
    training_state = {}

    class StateHook(Hook):
        def before_train(self, runner):
            training_state.update(get_process_state())
            if interrupt:
                raise KeyboardInterrupt

    with preserve_process_state():
        multiprocessing.set_start_method('spawn', force=True)
        cv2.setNumThreads(3)
        model, expected = LinearModel(), get_process_state()
        runner = IsolatedRunner(
            model,
            str(tmp_path),
            train_dataloader=torch.utils.data.DataLoader([dict(inputs=torch.ones(1))]),
            train_cfg=dict(by_epoch=True, max_epochs=1),
            optim_wrapper=dict(optimizer=dict(type='SGD', lr=0.1)),
            custom_hooks=[StateHook()],
            env_cfg=dict(cudnn_benchmark=True),
            randomness=dict(seed=12345),
            default_scope=None,
            experiment_name=tmp_path.name,
        )
        assert get_process_state() == expected
        with suppress(KeyboardInterrupt):
            runner.train()
        assert get_process_state() == expected
    assert [key for key in expected if training_state[key] == expected[key]] == []
    assert [handler.stream for handler in runner.logger.handlers] == [None]
    assert capsys.readouterr().out == ''
