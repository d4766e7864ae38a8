import time


def wait_until(condition, timeout_s=30):
    """Return the first true value of ``condition()``."""
    deadline_s = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline_s, 'timed out'
        time.sleep(0.005)
    return value


class ValveLog:
    """The switches at the far end of a valve output, as (``time.monotonic()``, nozzle, is_open)."""

    def __init__(self):
        self.switches = []

    def add_switch(self, time_s, nozzle, is_open):
        self.switches.append((time_s, nozzle, is_open))

    def get_open_nozzles(self):
        return {nozzle for nozzle, is_open in dict(switch[1:] for switch in list(self.switches)).items() if is_open}

    def measure_closing(self, cause_fault):
        """Wait for an open valve, call ``cause_fault``, and return the seconds until the last valve has closed."""
        wait_until(self.get_open_nozzles)
        cause_fault()
        fault_s = time.monotonic()
        wait_until(lambda: not self.get_open_nozzles())
        return self.switches[-1][0] - fault_s
