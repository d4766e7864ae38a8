"""Serialize a config so that MMEngine reads the same values back.

``Config.dump`` formats with yapf, which takes seconds. ``Config.fromfile`` expands ``{{...}}`` as a template even
inside a string, such as a class name or a path.
"""

from mmengine.config import Config


def format_config(cfg: Config) -> str:
    """Return the Python source of ``cfg``, with template delimiters escaped."""
    return Config(cfg.to_dict(), format_python_code=False).pretty_text.replace('{{', r'{\x7b')
