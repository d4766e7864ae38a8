import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from mmagri.field.geometry.association import solve_assignment


@pytest.mark.parametrize(('size', 'density'), [(5, 0), (30, 0.3), (1500, 0.0007)])
def test_total_weight_equals_that_of_the_dense_solver(size, density):
    rng = np.random.default_rng(0)
    weights = rng.random((size, size + 3)) * (rng.random((size, size + 3)) < density)
    rows, columns = solve_assignment(*weights.nonzero(), weights[weights > 0])
    assert len(set(rows)) == len(set(columns)) == len(rows)
    assert weights[rows, columns].sum() == pytest.approx(weights[linear_sum_assignment(weights, True)].sum())
