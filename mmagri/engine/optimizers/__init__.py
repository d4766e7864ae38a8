"""Optimizers and their parameter groups. Importing this package registers them."""

from mmagri.engine.optimizers import constructor, muon  # noqa: F401
