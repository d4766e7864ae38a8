import os
import subprocess
import sys

import pytest

from mmagri.cli import main


def test_help_imports_no_slow_library():
    slow_imports = {'torch', 'mmengine', 'pydantic', 'rasterio', 'scipy', 'matplotlib'}
    code = f'import sys, mmagri.cli; mmagri.cli.app.build_parser(); print({slow_imports} & set(sys.modules))'
    assert subprocess.run([sys.executable, '-c', code], capture_output=True, text=True).stdout == 'set()\n'


@pytest.mark.parametrize(
    ('arguments', 'message'),
    [
        (['train', 'espd_s_300e'], "did you mean 'esppd_s_300e'"),
        (['train', 'esppd_s_300e', '--cfg-options', 'epochs'], 'KEY=VALUE'),
        (['train', 'esppd_s_300e', '--launcher', 'pytorch'], 'needs torchrun'),
        (['test'], 'Pass either a model'),
        (['test', 'absent.pth'], 'absent.pth'),
    ],
)
def test_user_error_prints_one_message(arguments, message, capsys):
    assert main([*arguments, '--json']) == 1
    stdout, stderr = capsys.readouterr()
    assert not stdout and stderr.startswith('error: ') and message in stderr


@pytest.mark.parametrize(
    ('variables', 'spin_count'),
    [({}, '10000'), ({'GOMP_SPINCOUNT': '7'}, '7'), ({'OMP_WAIT_POLICY': 'passive'}, '0')],
)
def test_openmp_spin_count_defaults_low_and_respects_environment(variables, spin_count):
    base_environment = {name: value for name, value in os.environ.items() if 'OMP_' not in name}
    environment = base_environment | variables | {'OMP_DISPLAY_ENV': 'verbose'}
    process = subprocess.run([sys.executable, '-c', 'import mmagri, torch'], env=environment, capture_output=True)
    assert f"GOMP_SPINCOUNT = '{spin_count}'" in process.stderr.decode()


@pytest.mark.parametrize(
    'command',
    [
        'train sprout_quick',
        'train sprout_quick --cfg-options epochs=1',
        'flops sprout_quick',
        'study esppd_table3',
        'analyze model.onnx',
    ],
)
def test_edge_install_reports_missing_package_in_one_line(command):
    missing_modules = ['torch', 'torchvision', 'mmengine', 'mmyolo', 'matplotlib', 'scipy', 'psutil']
    code = f'import sys; sys.modules.update(dict.fromkeys({missing_modules})); import mmagri.cli as c; c.run_and_exit()'
    process = subprocess.run([sys.executable, '-c', code, *command.split()], capture_output=True, text=True)
    (line,) = process.stderr.splitlines()
    assert process.returncode == 1 and line.startswith('error: ') and ' needs ' in line


def test_process_prints_nothing_at_exit_and_runs_exit_handlers():
    code = (
        'import atexit, mmagri.cli\n'
        'def main(argv):\n'
        '    import torch._dynamo  # loads Triton, whose bindings report objects that outlive the interpreter\n'
        '    atexit.register(print, "handler ran")\n'
        '    return 3\n'
        'mmagri.cli.app.main = main\n'
        'mmagri.cli.run_and_exit()'
    )
    environment = os.environ | {'PYTHONUNBUFFERED': ''}
    process = subprocess.run([sys.executable, '-c', code], env=environment, capture_output=True, text=True)
    assert (process.returncode, process.stdout, process.stderr) == (3, 'handler ran\n', '')
