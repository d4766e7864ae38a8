"""Identify the source code that a config adds through ``custom_imports``."""

import ast
import hashlib
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec
from importlib.util import find_spec, resolve_name
from pathlib import Path

from mmagri.config.schema import Settings

_FRAMEWORK_PACKAGES = ('mmagri', 'mmcv', 'mmdet', 'mmengine', 'mmyolo')


def hash_custom_sources(cfg: Settings) -> dict[str, str]:
    """Return the SHA-256 of each module in ``cfg.custom_imports`` and of the user's modules that those import, by name.

    Imports are followed into the listed packages, and into any other that is not installed in site-packages.
    """
    imports = (cfg.custom_imports or {}).get('imports') or []
    pending_names = [imports] if isinstance(imports, str) else list(imports)
    listed_packages = {name.partition('.')[0] for name in pending_names}
    hashes, visited_names = {}, set()
    while pending_names:
        name = pending_names.pop()
        package = name.partition('.')[0]
        if not name or name in visited_names or package in _FRAMEWORK_PACKAGES:
            continue
        visited_names.add(name)
        if (package in listed_packages or _is_user_package(package)) and (spec := _find_module(name)):
            pending_names.append(name.rpartition('.')[0])
            if spec.origin and Path(spec.origin).is_file():
                source = Path(spec.origin).read_bytes().replace(b'\r\n', b'\n')
                hashes[name] = hashlib.sha256(source).hexdigest()
                pending_names += _list_imports(source, spec.parent or '') if spec.origin.endswith('.py') else ()
    return hashes


def _find_module(name: str) -> ModuleSpec | None:
    try:
        return find_spec(name)
    except ImportError, AttributeError, ValueError:  # an attribute of a module, or an absent optional dependency
        return None


def _is_user_package(package: str) -> bool:
    if package in sys.stdlib_module_names or not (spec := _find_module(package)):
        return False
    location = spec.origin or next(iter(spec.submodule_search_locations or ()), '')
    return {'site-packages', 'dist-packages'}.isdisjoint(Path(location).parts)


def _list_imports(source: bytes, package: str) -> Iterator[str]:
    """Yield every absolute name that ``source``, a module in ``package``, imports. Some are not modules."""
    with suppress(SyntaxError):  # importing the module reports it
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                with suppress(ImportError):  # a relative import outside a package
                    module = resolve_name('.' * node.level + (node.module or ''), package)
                    yield from (module, *(f'{module}.{alias.name}' for alias in node.names))
