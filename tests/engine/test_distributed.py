import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import torch

DIST_TRAIN_SCRIPT = Path(__file__).parents[2] / 'tools' / 'dist_train.sh'
HOOK_MODULE = """
import os

from mmengine.hooks import Hook
from mmengine.registry import HOOKS


@HOOKS.register_module()
class CrashHook(Hook):
    def after_val_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        print(''.join(f'<{runner.epoch} {sample.img_id} {runner.rank}>' for sample in outputs), flush=True)

    def before_train_epoch(self, runner):
        if runner.epoch == 1 and runner.rank == 0 and 'CRASH' in os.environ:
            os._exit(1)
"""


def test_two_processes_train_validate_and_resume(tiny_config, data, tmp_path):
    (tmp_path / 'crash_hook.py').write_text(HOOK_MODULE)
    hook_settings = "custom_imports = dict(imports=['crash_hook'])\ncustom_hooks = [dict(type='CrashHook')]\n"
    (config := tmp_path / 'distributed.py').write_text(tiny_config.read_text() + hook_settings)

    def launch_run(*flags, **environment):
        with socket.socket() as probe_socket:
            probe_socket.bind(('127.0.0.1', 0))
            port = str(probe_socket.getsockname()[1])
        python_path = os.pathsep.join([str(tmp_path), str(DIST_TRAIN_SCRIPT.parents[1])])
        environment |= dict(PYTHON=sys.executable, PYTHONPATH=python_path, PORT=port)
        if torch.cuda.device_count() < 2:  # each process needs its own GPU
            environment['CUDA_VISIBLE_DEVICES'] = ''
        command = [DIST_TRAIN_SCRIPT, config, '2', '--data', data, '--work-dir', tmp_path / 'run', '--json']
        return subprocess.run([*command, *flags], env=os.environ | environment, capture_output=True, text=True)

    assert launch_run(CRASH='1').returncode != 0
    process = launch_run('--resume')
    assert process.returncode == 0, process.stderr
    assert 'Resuming after epoch 1' in process.stderr
    result = json.loads(process.stdout)
    assert (result['images'], result['epoch']) == (5, 3)
    assert all(f'<3 {image_id} {image_id % 2}>' in process.stderr for image_id in range(5))
