"""Import optional packages, with telemetry disabled and an install hint if they are missing."""

import importlib.util
import os
import sys
from types import ModuleType

from mmagri.core.errors import MissingPackageError


def import_optional(module: str, purpose: str, package: str | None = None) -> ModuleType:
    """Import an optional module.

    Args:
        module: The module name.
        purpose: The subject of the error message, such as ``Running an ONNX export``.
        package: The distribution name, if it differs from the top-level module.

    Raises:
        MissingPackageError: If the module is not installed.
    """
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        package = package or module.partition('.')[0]
        raise MissingPackageError(f'{purpose} needs {package}. Install it: pip install {package}') from error


def import_without_telemetry(module: str, purpose: str) -> ModuleType:
    """Import an optional package as :func:`import_optional` does, with its telemetry disabled.

    ONNX Runtime, OpenVINO and NNCF all send usage data by default, starting at import.
    """
    os.environ['ORT_DISABLE_TELEMETRY'] = '1'
    # OpenVINO and NNCF tolerate an ImportError from this module. The variable, which only its latest releases read,
    # covers a process that has already imported it.
    sys.modules.setdefault('openvino_telemetry', None)  # type: ignore[arg-type]
    os.environ['OPENVINO_TELEMETRY_OPTOUT'] = '1'
    try:
        return import_optional(module, purpose)
    except MissingPackageError as error:
        if module == 'onnxruntime' and sys.version_info >= (3, 15):
            raise MissingPackageError(f'{error} (use Python 3.14 if pip finds no build for this version)') from error
        raise


def require_training_stack(purpose: str) -> None:
    """Raise ``MissingPackageError``, with ``purpose`` as its subject, unless PyTorch and MMYOLO are installed."""
    if not all(map(importlib.util.find_spec, ('torch', 'mmyolo'))):
        raise MissingPackageError(
            f'{purpose} needs PyTorch and MMYOLO, and this environment runs only exports. Use the training machine, '
            'or install mmagri again without --no-deps.'
        )
