import pytest

from mmagri.engine.hooks.lr_schedule import WarmupDecayHook


@pytest.mark.parametrize(
    ('decay', 'expected'),
    [('linear', [0.25, 0.775, 0.1]), ('cosine', [0.25, 0.868198, 0.1]), ('constant', [0.25, 1, 1])],
)
def test_lr_factor_matches_worked_values(decay, expected):
    hook = WarmupDecayHook(warmup_steps=3, decay=decay, final_lr_ratio=0.1)
    assert [hook.compute_lr_factor(step, 101) for step in (0, 25, 100)] == pytest.approx(expected)
