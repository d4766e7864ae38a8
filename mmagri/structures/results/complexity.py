"""The result of ``mmagri.flops``."""

from mmagri.structures.results import Result


class ModuleComplexity(Result):
    """The cost of one submodule, before fusion.

    Attributes:
        part: Dotted module name, or ``other`` for operations of the root module.
        params: Number of trainable parameters.
        gmacs: Multiply-accumulates, in billions.
        gflops: Twice ``gmacs``.
    """

    part: str
    params: int
    gmacs: float
    gflops: float


class ComplexityResult(Result):
    """The cost of one model on one square image, excluding box decoding and NMS.

    MACs include convolutions, matrix products (also in attention) and two per element of a normalization layer.

    Attributes:
        config: Config name.
        shape: Input height and width in pixels.
        num_classes: Number of classes that the model was built with.
        params: Number of trainable parameters.
        gmacs: Multiply-accumulates, in billions.
        gflops: Twice ``gmacs``.
        size_mb: Size of the serialized float32 state dict, in millions of bytes.
        folded_params: Number of parameters, frozen ones included, after fusion, which removes training-only modules.
        folded_gmacs: ``gmacs`` after fusion.
        folded_gflops: ``gflops`` after fusion.
        folded_size_mb: ``size_mb`` after fusion.
        uncounted: Names of the operators that are excluded because their cost is unknown.
        parts: Cost per submodule; empty unless ``breakdown`` is positive.
    """

    config: str
    shape: int
    num_classes: int
    params: int
    gmacs: float
    gflops: float
    size_mb: float
    folded_params: int
    folded_gmacs: float
    folded_gflops: float
    folded_size_mb: float
    uncounted: list[str]
    parts: list[ModuleComplexity]
