"""From labeled field images to a crop or weed detector and a spray decision.

Every command is a function here, such as ``mmagri.train`` and ``mmagri.predict``. ``__init__.pyi`` lists the public
names; each is imported on first use.
"""

import os
import sys

import lazy_loader

from mmagri.version import __version__ as __version__

# By default a waiting OpenMP thread spins for milliseconds. On a shared core that starves the thread that it waits
# for, and training takes tens of times as long. libgomp reads the variable when torch is imported.
if 'OMP_WAIT_POLICY' not in os.environ:
    os.environ.setdefault('GOMP_SPINCOUNT', '10000')
if sys.platform == 'darwin':  # run an operator that MPS lacks on the CPU; also read when torch is imported
    os.environ.setdefault('PYTORCH_ENABLE_MPS_FALLBACK', '1')

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
