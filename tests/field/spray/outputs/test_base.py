import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmagri.field.spray.outputs import CallbackOutput, ValveCommand
from mmagri.field.spray.outputs.base import send_commands


@given(st.lists(st.sampled_from(['open', 'close']), min_size=1), st.data())
def test_only_close_commands_are_sent_after_a_failure(actions, data):
    commands = [ValveCommand(0, nozzle, action, 'target') for nozzle, action in enumerate(actions)]
    defective_nozzles, attempted = data.draw(st.sets(st.integers(0, len(actions) - 1), min_size=1)), []

    def switch_valve(command):
        attempted.append(command)
        if command.nozzle in defective_nozzles:
            raise OSError(f'relay {command.nozzle}')

    first_failure = min(defective_nozzles)
    with pytest.raises(OSError, match=f'^relay {first_failure}$'):
        send_commands(CallbackOutput(switch_valve), commands)
    assert attempted == [
        command for command in commands if command.nozzle <= first_failure or command.action == 'close'
    ]
