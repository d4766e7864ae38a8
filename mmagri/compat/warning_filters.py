"""Suppress warnings about the frozen releases' code, on which no user can act."""

import warnings


def install_patch() -> None:
    """Add the warning filters."""
    warnings.filterwarnings('ignore', message=r'torch\.meshgrid: in an upcoming release')
    warnings.filterwarnings('ignore', module=r'mm(engine|cv|det|yolo)\.', category=FutureWarning)
    # Invalid escape sequences, reported on import if the installer compiled no bytecode, as uv does by default. Before
    # Python 3.15, the module of such a warning is its file path.
    warnings.filterwarnings('ignore', module=r'(.*[/\\])?mm(engine|cv|det|yolo)[./\\]', category=SyntaxWarning)
