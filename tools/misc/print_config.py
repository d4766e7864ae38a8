"""Print a config with its bases, recipe and overrides applied."""

from collections.abc import Mapping
from typing import Any

from mmagri.cli.scripts import run_script


def print_config(
    config: str, data: str | None = None, recipe: str | None = None, cfg_options: Mapping[str, Any] | None = None
) -> str:
    """Print a config with its bases, recipe and overrides applied.

    Args:
        config: A config file, which may be a stock one, or the name of a shipped config.
        data: Print the complete MMEngine config that is planned for this dataset, instead of the settings.
        recipe: As for ``mmagri train``.
        cfg_options: Other settings by dotted key.
    """
    from mmagri.config.loader import apply_overrides, load_config, merge_options, read_config

    # isort: split
    from mmengine.config import Config

    cfg, overrides = read_config(config), merge_options(dict(data=data), cfg_options or {})
    if data is not None:
        from mmagri.engine.preview import preview_plan

        cfg = preview_plan(config, overrides, recipe).runner_cfg
    elif 'family' in cfg or recipe is not None:
        cfg = Config(load_config(config, overrides, recipe).to_dict())
    else:
        apply_overrides(cfg, overrides)
    return cfg.pretty_text


if __name__ == '__main__':
    run_script(print_config)
