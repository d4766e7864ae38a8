"""Locate initial weights, and download those of a URL, such as in OpenMMLab's model zoo."""

import hashlib
import os
from pathlib import PurePosixPath
from urllib.parse import urlsplit

import torch

from mmagri.core.errors import ModelError, redact_passwords
from mmagri.core.logging import logger
from mmagri.io.files import get_cache_directory, get_resource_directory

_SHIPPED_PREFIX = 'mmagri::'


def resolve_weights(location: str) -> str:
    """Return the absolute path for a path, an HTTP URL or ``mmagri::`` and a path in the shipped configs.

    A URL is downloaded to the cache on first use.
    """
    if location.startswith(_SHIPPED_PREFIX):
        return str(get_resource_directory('configs') / location.removeprefix(_SHIPPED_PREFIX))
    if not location.startswith(('http://', 'https://')):
        return os.path.abspath(location)
    digest = hashlib.sha256(location.encode()).hexdigest()[:12]
    path = get_cache_directory('weights') / f'{digest}-{PurePosixPath(urlsplit(location).path).name}'
    if not path.is_file():
        logger.info(f'Downloading {redact_passwords(location)} to {path}.')
        try:
            torch.hub.download_url_to_file(location, str(path), progress=False)
        except (OSError, ValueError) as error:
            raise ModelError(f'{location} cannot be downloaded: {error}. Pass a local file as --weights.') from error
    return str(path.absolute())
