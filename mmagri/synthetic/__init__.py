"""A field rendered from a seed: a dataset, a drive over it and an orthomosaic of it, with exact ground truth."""

from mmagri.synthetic.dataset import is_generated, load_generated_dataset

__all__ = ['is_generated', 'load_generated_dataset']
