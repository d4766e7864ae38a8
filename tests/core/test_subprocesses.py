import os
import subprocess
import sys

import psutil
import pytest

from mmagri.core.errors import ConfigError
from mmagri.core.subprocesses import SubprocessCall, SubprocessError
from mmagri.io.files import validate_output_directory


def test_call_runs_in_another_process():
    assert SubprocessCall(os.getppid).get_result() == os.getpid()


def test_file_in_working_directory_shadows_no_module(tmp_path, monkeypatch):
    (tmp_path / 'pickle.py').write_text('raise SystemExit(3)')
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, 'path', [entry for entry in sys.path if entry])  # as under the mmagri command
    assert SubprocessCall(abs, -2).get_result() == 2


@pytest.mark.parametrize(
    ('call', 'message'), [((int, 'x'), 'ValueError: invalid literal'), ((os._exit, 9), 'status 9')]
)
def test_unexpected_exception_or_crash_raises_subprocess_error(call, message):
    with pytest.raises(SubprocessError, match=message):
        SubprocessCall(*call).get_result()


def test_mmagri_error_keeps_its_type_and_message(tmp_path):
    (tmp_path / 'file').touch()
    with pytest.raises(ConfigError, match='is not empty'):
        SubprocessCall(validate_output_directory, tmp_path).get_result()


def test_console_output_is_appended_to_log_file(tmp_path):
    (log_file := tmp_path / 'call.log').write_text('first\n')
    SubprocessCall(print, 'second', log_file=log_file).get_result()
    assert log_file.read_text() == 'first\nsecond\n'


def test_subprocess_exits_when_parent_is_killed():
    script = (
        'import time; from mmagri.core.subprocesses import SubprocessCall;'
        'call = SubprocessCall(time.sleep, 600); print(flush=True); call.get_result()'
    )
    with subprocess.Popen([sys.executable, '-c', script], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as parent:
        parent.stdout.readline()
        assert len(psutil.Process(parent.pid).children()) == 1
        parent.kill()
        parent.communicate(timeout=120)  # the child shares the pipe, so this waits for its exit
