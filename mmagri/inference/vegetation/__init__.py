"""Green-on-brown: detect plants by color, alone or around the crop that a trained model finds."""

from mmagri.inference.vegetation.mask import compute_vegetation_mask as compute_vegetation_mask
from mmagri.inference.vegetation.predictors import DEFAULT_TILE_SIZE as DEFAULT_TILE_SIZE
from mmagri.inference.vegetation.predictors import HybridPredictor as HybridPredictor
from mmagri.inference.vegetation.predictors import VegetationPredictor as VegetationPredictor
from mmagri.inference.vegetation.predictors import add_vegetation_class as add_vegetation_class
from mmagri.inference.vegetation.predictors import is_vegetation_model as is_vegetation_model
from mmagri.inference.vegetation.predictors import relabel_as_vegetation as relabel_as_vegetation
