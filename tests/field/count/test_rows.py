import numpy as np
import pytest

from mmagri.field.count.rows import find_rows


@pytest.mark.parametrize('degrees', [0, 37, 90, 135])
def test_finds_curved_rows_at_any_angle_despite_outliers(degrees):
    rng = np.random.default_rng(degrees)
    missing = {(0, 10), (2, 50), (2, 51), (2, 52), (4, 90)}
    row_indices, plant_indices = np.array([indices for indices in np.ndindex(5, 200) if indices not in missing]).T
    plants = 0.2 * plant_indices + 1j * (0.75 * row_indices + 0.5 * np.sin(plant_indices / 60))
    outliers = [0.1 + 1.15j, -1j, 1 - 1j, 2 - 1j]
    points = np.r_[plants + rng.normal(0, 0.012, (len(plants), 2)) @ (1, 1j), outliers] * 1j ** (degrees / 90)
    rows = find_rows(np.c_[points.real, points.imag])
    statistics = rows.compute_statistics()
    assert (statistics.rows, statistics.gaps, statistics.missing_plants) == (5, 3, 5)
    assert statistics.spacing == pytest.approx(0.2, abs=0.003)
    assert statistics.spacing_sd == pytest.approx(0.012 * 2**0.5, rel=0.1)
    assert len(set(zip(row_indices, rows.row_numbers, strict=False))) == 5 and not rows.row_numbers[-4:].any()


def test_scattered_or_too_few_plants_form_no_rows():
    assert find_rows(np.random.default_rng(0).uniform(0, 10, (300, 2))) is None
    assert find_rows(np.zeros((2, 2))) is None
