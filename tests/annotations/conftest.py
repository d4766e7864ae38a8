import itertools

import pytest

from tests.annotations.exports import write_export


@pytest.fixture
def create_dataset(tmp_path_factory):
    """Return a function that writes a mapping of file names to contents into a new directory."""
    root, indices = tmp_path_factory.mktemp('sets'), itertools.count()
    return lambda files: write_export(root / str(next(indices)) / 'set', files)
