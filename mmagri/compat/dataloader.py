"""Make the data loaders of ``mmyolo::`` and ``mmdet::`` config bases work.

MMEngine adds ``_scope_`` to every typed dict that is inherited from a package. ``Runner.build_dataloader`` then passes
it as a keyword argument to ``collate_fn``, which raises TypeError.
"""

from functools import wraps
from typing import Any

from mmengine.runner import Runner


def install_patch() -> None:
    """Remove ``_scope_`` from the ``collate_fn`` config before a loader is built."""
    build_stock_dataloader = Runner.build_dataloader

    @wraps(build_stock_dataloader)
    def build_dataloader(dataloader: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(dataloader, dict) and isinstance(dataloader.get('collate_fn'), dict):
            dataloader = dataloader.copy()
            dataloader['collate_fn'] = {
                key: value for key, value in dataloader['collate_fn'].items() if key != '_scope_'
            }
        return build_stock_dataloader(dataloader, *args, **kwargs)

    Runner.build_dataloader = staticmethod(build_dataloader)
