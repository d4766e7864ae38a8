import json
import random
from pathlib import Path

import pytest

from mmagri.core.errors import ConfigError
from mmagri.studies.results import RESULTS_FILE, load_results, save_results
from tests.studies.builders import build_results, build_row

ROOT = Path(__file__).parents[2]
STORED_PATHS = [*sorted(ROOT.glob(f'projects/*/results/*/{RESULTS_FILE}')), ROOT / 'tests/stored/v1' / RESULTS_FILE]


@pytest.mark.parametrize('path', STORED_PATHS, ids=lambda path: path.parent.name)
def test_stored_results_round_trip_with_every_key(path, tmp_path):
    save_results(load_results(path.parent), tmp_path)
    assert json.loads((tmp_path / RESULTS_FILE).read_bytes()) == json.loads(path.read_bytes())


def test_unresolved_machine_is_stored_as_empty_mapping(tmp_path):
    save_results(build_results(build_row('baseline', [])).model_copy(update={'machine': None}), tmp_path)
    assert json.loads((tmp_path / RESULTS_FILE).read_bytes())['machine'] == {}
    assert load_results(tmp_path).machine is None


def test_corrupt_value_is_reported_by_key(tmp_path):
    save_results(build_results(build_row('baseline', [0.5])), tmp_path)
    path = tmp_path / RESULTS_FILE
    path.write_text(path.read_text().replace('"recall": 0.5', '"recall": null'))
    with pytest.raises(ConfigError, match=r'rows\.0\.runs\.0\.recall must be a valid number'):
        load_results(tmp_path)


@pytest.mark.parametrize('seed', range(5))
def test_difference_is_antisymmetric_and_uses_common_seeds(seed):
    rng = random.Random(seed)
    first, second = ([rng.random() for _ in range(rng.randint(1, 5))] for _ in range(2))
    results = build_results(build_row('a', first), build_row('b', second))
    forward, backward = results.compute_difference('a', 'b', 'mAP50'), results.compute_difference('b', 'a', 'mAP50')
    count = min(len(first), len(second))
    assert (forward.seeds, forward.mean) == pytest.approx((count, (sum(first[:count]) - sum(second[:count])) / count))
    assert (forward.low, forward.high) == pytest.approx((-backward.high, -backward.low))
