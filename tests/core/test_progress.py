import itertools
from types import SimpleNamespace

from mmagri.core import progress


def test_remaining_time_follows_a_changing_total(monkeypatch, capsys):
    monkeypatch.setattr(progress, 'time', SimpleNamespace(monotonic=itertools.count(0, 30).__next__))
    list(progress.track_progress(range(2), 'Step', iter([1000, 6]).__next__))
    assert capsys.readouterr().err == 'Step: 1 of 1000, 8:19:30 left\nStep: 2 of 6, 0:02:00 left\n'


def test_terminal_bar_yields_every_item_when_the_total_changes(monkeypatch):
    monkeypatch.setattr('sys.stderr.isatty', lambda: True)
    assert list(progress.track_progress(range(3), 'Step', itertools.count(9, -1).__next__)) == [0, 1, 2]
