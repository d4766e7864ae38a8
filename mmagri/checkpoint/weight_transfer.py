"""Initialize a model from an mmagri checkpoint or from a checkpoint of OpenMMLab's model zoo."""

import copy
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from mmagri.checkpoint.builder import build_model_from_cfg
from mmagri.checkpoint.format import resolve_checkpoint_path
from mmagri.checkpoint.safe_loading import load_tensor_file
from mmagri.config.nested_dicts import iter_nested_dicts
from mmagri.core.errors import ModelError
from mmagri.core.logging import logger
from mmagri.structures.classes import normalize_class_name

_MIN_LOADED_FRACTION = 1 / 3
_BOX_AND_OBJECTNESS_ROWS = 5
# Settings that change the meaning of weights but not their shapes, as patterns for a config's text or a dict's repr.
# MMDetection 2 named bgr_to_rgb to_rgb.
_CONVENTION_PATTERNS = {
    'bgr_to_rgb': r"to_rgb'?[=:] ?(True|False)",
    'mean': r"\bmean'?[=:] ?[\[(]\s*(\d[\d.,\s]*)",
    'std': r"\bstd'?[=:] ?[\[(]\s*(\d[\d.,\s]*)",
    'style': r"\bstyle'?[=:] ?'(caffe|pytorch)'",
}


@dataclass(frozen=True)
class _ClassLayout:
    """The layout of a head tensor whose length along ``axis`` is ``rows_per_class * (class_count + extra_rows)``.

    Attributes:
        axis: The axis that depends on the class count.
        rows_per_class: The number of anchors, or the four box coordinates.
        extra_rows: The rows of each anchor that belong to no class: box and objectness, or background.
    """

    axis: int
    rows_per_class: int
    extra_rows: int

    def select_rows(self, key: str, class_count: int, class_indices: list[int]) -> Tensor:
        """Return the indices of the extra rows and the rows of ``class_indices`` in the tensor named ``key``."""
        rows = torch.arange(self.rows_per_class * (class_count + self.extra_rows))
        if '.fc_reg.' in key:  # an R-CNN's box layer stores the four rows of each class contiguously
            return rows.view(class_count, self.rows_per_class)[class_indices].flatten()
        if self.extra_rows == _BOX_AND_OBJECTNESS_ROWS:  # an anchor's box and objectness precede its classes
            columns = [*range(self.extra_rows), *(self.extra_rows + index for index in class_indices)]
        else:  # a background row follows them
            columns = [*class_indices, *range(class_count, class_count + self.extra_rows)]
        return rows.view(self.rows_per_class, class_count + self.extra_rows)[:, columns].flatten()


def _find_class_layouts(model_cfg: dict[str, Any]) -> dict[str, _ClassLayout]:
    """Find the tensors that depend on the class count, by comparing the model for two and for three classes."""
    shapes = []
    for class_count in (2, 3):
        probe_cfg = copy.deepcopy(model_cfg)
        for module_cfg in iter_nested_dicts(probe_cfg):
            if 'num_classes' in module_cfg:
                module_cfg['num_classes'] = class_count
        shapes.append({key: tensor.shape for key, tensor in build_model_from_cfg(probe_cfg).state_dict().items()})
    return {
        key: _ClassLayout(axis, longer - shorter, shorter // (longer - shorter) - 2)
        for key, shape in shapes[0].items()
        for axis, (shorter, longer) in enumerate(zip(shape, shapes[1][key], strict=True))
        if shorter != longer
    }


def _read_source(weights: str) -> tuple[dict[str, Tensor], list[str], str]:
    """Return a file's state dict, class names and config text. A bare state dict has no names and no config."""
    content = load_tensor_file(resolve_checkpoint_path(weights))
    state_dict, mmagri_section = dict(content.get('state_dict', content)), content.get('mmagri')
    meta = {
        key.lower(): value
        for section in iter_nested_dicts(content.get('meta'))
        for key, value in section.items()
        if isinstance(key, str)
    }
    classes = meta.get('classes')
    return (
        {str(key).removeprefix('module.'): value for key, value in state_dict.items() if isinstance(value, Tensor)},
        [str(name) for name in classes] if isinstance(classes, list | tuple) else [],
        str(mmagri_section.get('model') if isinstance(mmagri_section, dict) else meta.get('cfg') or meta.get('config')),
    )


def _parse_conventions(config_text: str) -> dict[str, set[str]]:
    """Return a config's values for each key of ``_CONVENTION_PATTERNS``. The text is searched, never executed."""

    def normalize_value(value: str) -> str:
        numbers = [f'{float(number):g}' for number in re.findall(r'\d+\.?\d*', value)]
        return f'[{", ".join(numbers)}]' if numbers else value

    return {
        name: set(map(normalize_value, re.findall(pattern, config_text)))
        for name, pattern in _CONVENTION_PATTERNS.items()
    }


def _validate_conventions(model_cfg: dict[str, Any], source_config_text: str, weights: str) -> None:
    target, source = _parse_conventions(str(model_cfg)), _parse_conventions(source_config_text)
    differences = [
        f'{name} is {min(source[name])} in the checkpoint and {min(target[name])} in the config'
        for name in _CONVENTION_PATTERNS
        if target[name] and source[name] and target[name].isdisjoint(source[name])
    ]
    if differences:
        raise ModelError(
            f'{weights} is incompatible with this model: {"; ".join(differences)}. Pass other weights, or set the '
            "config's data_preprocessor and ResNet style to the checkpoint's values."
        )


def load_weights(model: nn.Module, model_cfg: dict[str, Any], classes: Sequence[str], weights: str) -> None:
    """Load the tensors whose names and shapes match, and log the others. Head rows are matched by class name.

    Args:
        model: The network, which is modified in place.
        model_cfg: Its expanded config.
        classes: Its class names.
        weights: A ``.pth`` file or a work dir.

    Raises:
        ModelError: If less than a third of the model's values would be loaded, or the preprocessing differs.
    """
    source, source_classes, source_config_text = _read_source(weights)
    source_names, target_names = ([*map(normalize_class_name, names)] for names in (source_classes, classes))
    index_by_name = {name: index for index, name in enumerate(source_names)}
    source_indices = {index: index_by_name[name] for index, name in enumerate(target_names) if name in index_by_name}
    layouts = {} if source_names == target_names else _find_class_layouts(model_cfg)

    target, loaded = model.state_dict(), {}
    for key in target.keys() & source.keys():
        tensor, expected_shape = source[key].to(target[key]), list(target[key].shape)
        if layout := layouts.get(key):
            expected_shape[layout.axis] = layout.rows_per_class * (len(source_classes) + layout.extra_rows)
        if list(tensor.shape) != expected_shape:
            continue
        if layout:
            source_rows = layout.select_rows(key, len(source_classes), list(source_indices.values())).to(tensor.device)
            target_rows = layout.select_rows(key, len(classes), list(source_indices)).to(tensor.device)
            tensor = target[key].index_copy(layout.axis, target_rows, tensor.index_select(layout.axis, source_rows))
        loaded[key] = tensor

    loaded_fraction = sum(map(Tensor.numel, loaded.values())) / sum(map(Tensor.numel, target.values()))
    if loaded_fraction < _MIN_LOADED_FRACTION:
        raise ModelError(
            f'{weights} matches only {loaded_fraction:.0%} of this model; the minimum is {_MIN_LOADED_FRACTION:.0%}. '
            'Pass weights of the same architecture.'
        )
    _validate_conventions(model_cfg, source_config_text, weights)
    model.load_state_dict(loaded, strict=False)
    logger.info(f'Loaded {loaded_fraction:.1%} of the model from {weights}.')
    if skipped_modules := sorted({'.'.join(key.split('.')[:-1][:4]) for key in target.keys() - loaded.keys()}):
        logger.info(f'Not loaded (missing from the file, or of another shape): {", ".join(skipped_modules)}.')
    if new_classes := [name for index, name in enumerate(classes) if index not in source_indices]:
        logger.info(f'Classes that are not in the file keep their initial weights: {", ".join(new_classes)}.')
