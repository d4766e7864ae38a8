import os
from pathlib import Path

import pytest
from hypothesis import settings

# The tests' networks are too small to gain from threads, and `make test` runs two files at a time.
os.environ.setdefault('OMP_NUM_THREADS', '1')
os.environ['ORT_DISABLE_TELEMETRY'] = '1'  # for tests that import it themselves
os.environ['NVIDIA_TF32_OVERRIDE'] = '0'  # a GPU's float32 is held to the CPU's

settings.register_profile('quick', max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile('quick')


@pytest.fixture(scope='session', autouse=True)
def isolate_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv('MMAGRI_CACHE', str(tmp_path_factory.mktemp('cache')))
        yield


@pytest.fixture(scope='session')
def real_data():
    """The directory of real samples (CropWeed and label files from many tools), which is not in the repository."""
    directory = Path(os.environ.get('MMAGRI_TEST_DATA', Path(__file__).parents[2] / 'shared' / 'data'))
    if not directory.is_dir():
        (pytest.fail if os.environ.get('CI') else pytest.skip)(f'no real data at {directory}; set MMAGRI_TEST_DATA')
    return directory.resolve()
