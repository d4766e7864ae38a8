from types import SimpleNamespace

import pytest

from mmagri.engine.hooks import time_budget


def simulate_run(monkeypatch, get_step_s, planned_steps=6000, budget_s=360, state=None, val_interval=None):
    """Run the hook on a simulated clock, which starts at 20 s. Return the step count, the end time and the state."""
    clock = SimpleNamespace(now_s=20)
    monkeypatch.setattr(time_budget, 'time', SimpleNamespace(time=lambda: clock.now_s))
    runner = SimpleNamespace(iter=0, max_iters=planned_steps)
    runner.train_loop = SimpleNamespace(
        val_interval=val_interval, limit_steps=lambda count: setattr(runner, 'max_iters', min(count, planned_steps))
    )
    runner.val_dataloader = SimpleNamespace(dataset=SimpleNamespace(images=[SimpleNamespace(width=20, height=15)]))
    hook = time_budget.TimeBudgetHook(budget_s, start_time_s=0, scored_steps=100, scored_pixels=400)
    if state:
        hook.after_load_checkpoint(runner, state)
        runner.iter = state['iter']
    hook.before_train(runner)
    while runner.iter < runner.max_iters:
        clock.now_s += get_step_s(runner.iter)
        hook.after_train_iter(runner, 0)
        runner.iter += 1
    state = dict(iter=runner.iter)
    hook.before_save_checkpoint(runner, state)
    return runner.iter, clock.now_s, state


@pytest.mark.parametrize(
    'get_step_s',
    [lambda step: 0.5, lambda step: 20 if step < 3 else 0.5, lambda step: 0.1 if step < 500 else 0.5],
    ids=['constant', 'cold cache', 'load increases'],
)
def test_run_ends_in_time_for_the_final_scoring(monkeypatch, get_step_s):
    assert simulate_run(monkeypatch, get_step_s)[1] == pytest.approx(360 - 6 - 100 * 0.4 * 0.5, abs=5)


def test_budget_does_not_lengthen_a_run(monkeypatch):
    assert simulate_run(monkeypatch, lambda step: 0.5, planned_steps=103)[0] == 103


def test_exhausted_budget_ends_the_run_at_the_first_measurement(monkeypatch):
    assert simulate_run(monkeypatch, lambda step: 0.5, budget_s=1)[0] == 5


def test_resuming_a_finished_run_adds_no_step(monkeypatch):
    step_count, _, state = simulate_run(monkeypatch, lambda step: 0.5)
    assert simulate_run(monkeypatch, lambda step: 0.5, state=state)[0] == step_count


def test_run_with_a_test_split_also_ends_in_time_for_its_last_validation(monkeypatch):
    end_time_s = simulate_run(monkeypatch, lambda step: 0.5, val_interval=15)[1]
    assert end_time_s == pytest.approx(360 - 6 - (100 + 75) * 0.4 * 0.5, abs=1)


def test_excluded_work_does_not_count_as_step_time(monkeypatch):
    hooks, before_train = [], time_budget.TimeBudgetHook.before_train
    monkeypatch.setattr(
        time_budget.TimeBudgetHook,
        'before_train',
        lambda hook, runner: hooks.append(hook) or before_train(hook, runner),
    )

    def get_step_s(step):
        hooks[0].exclude_duration(None, 100 * (step == 300))
        return 0.5 + 100 * (step == 300)

    assert simulate_run(monkeypatch, get_step_s)[0] == pytest.approx((360 - 20 - 26 - 100) / 0.5, abs=2)
