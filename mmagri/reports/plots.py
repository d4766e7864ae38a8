"""The plots of the reports. Each function writes one file, in the format of its suffix."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, fontManager
from matplotlib.rcsetup import cycler
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator

from mmagri.evaluation.metrics import METRICS, Evaluation
from mmagri.io.files import write_atomically
from mmagri.io.text import select_font
from mmagri.structures.results.evaluation import ModelAnalysis

type History = Sequence[Mapping[str, Any]]
"""One row for each epoch, with ``epoch``, the losses and, for validated epochs, ``mAP50`` and ``mAP50_95``."""

_COLORS = ('#0072b2', '#d55e00', '#009e73', '#cc79a7', '#e69f00', '#56b4e9', '#666666')  # colorblind-safe
_STYLE: dict[Any, Any] = {
    'text.parse_math': False,
    'font.size': 9,
    'axes.grid': True,
    'axes.spines.top': False,
    'axes.spines.right': False,
    'axes.prop_cycle': cycler(linestyle=['-', '--', ':']) * cycler(color=_COLORS),
    'grid.color': '#e6e6e6',
    'legend.frameon': False,
    'legend.handlelength': 3.5,  # long enough to show the dash pattern beside a marker
    'pdf.fonttype': 42,  # publishers reject the default, Type 3
}
_STYLE_LOCK = threading.Lock()  # rc_context changes process-wide settings
_MAX_CLASS_CURVES = 20
_MAX_CLASS_TICKS = 30
_MAX_NAME_LENGTH = 32


@contextmanager
def _open_figure(path: Path, column_count: int, size_in: tuple[float, float] = (10, 3.5)) -> Iterator[Sequence[Axes]]:
    """Yield one row of axes, and save the figure to ``path`` on exit."""
    with _STYLE_LOCK, matplotlib.rc_context(_STYLE):
        figure = Figure(size_in, dpi=115, layout='constrained')
        yield list(figure.subplots(1, column_count, squeeze=False)[0])
        for text in figure.findobj(Text):
            if (font_path := Path(select_font(text.get_text())[0])).is_absolute():  # not OpenCV's built-in font
                text.set_fontfamily([*text.get_fontfamily(), _register_font(font_path)])
        with write_atomically(path) as temporary_path:
            figure.savefig(temporary_path)


@cache
def _register_font(path: Path) -> str:
    """Add a font file to matplotlib, and return its family name."""
    fontManager.addfont(path)
    return FontProperties(fname=path).get_name()


def _truncate_name(name: str) -> str:
    name = select_font(name)[1]
    return name if len(name) <= _MAX_NAME_LENGTH else f'{name[: _MAX_NAME_LENGTH - 1]}…'


def _add_legend(axes: Axes, names: Sequence[str]) -> None:
    """Label the first lines of ``axes``. Explicit handles keep names that start with an underscore visible."""
    lines = axes.get_lines()[: len(names)]
    axes.legend(lines, list(map(_truncate_name, names)), loc='upper left', bbox_to_anchor=(1, 1), fontsize=8)


def _plot_by_epoch(axes: Axes, histories: Sequence[History], key: str) -> None:
    """Plot the mean of ``key`` over ``histories``, with a band from its minimum to its maximum."""
    runs = [{row['epoch']: row[key] for row in history if row.get(key) is not None} for history in histories]
    epochs = sorted(set.intersection(*map(set, runs)))
    values = np.array([[run[epoch] for epoch in epochs] for run in runs], dtype=float)
    (line,) = axes.plot(epochs, values.mean(axis=0), marker='.' if len(epochs) < 30 else None)
    if len(runs) > 1:
        axes.fill_between(epochs, values.min(axis=0), values.max(axis=0), color=line.get_color(), alpha=0.15, lw=0)
    axes.set_xlabel('Epoch')
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def plot_training(path: Path, history: History) -> None:
    """Plot a run's losses and validation mAP by epoch."""
    loss_keys = [key for key in history[0] if key.startswith('loss')][: len(_COLORS)]
    with _open_figure(path, 2) as (loss_axes, map_axes):
        for key in loss_keys:
            _plot_by_epoch(loss_axes, [history], key)
        _add_legend(loss_axes, [key.removeprefix('loss_') if key != 'loss' else 'total' for key in loss_keys])
        for key in ('mAP50', 'mAP50_95'):
            _plot_by_epoch(map_axes, [history], key)
        _add_legend(map_axes, [METRICS['mAP50'], METRICS['mAP50_95']])
        loss_axes.set(title='Training loss', ylim=(0, None))
        map_axes.set(title='Validation', ylim=(0, 1.02), xlim=loss_axes.get_xlim())


def plot_map_curves(path: Path, histories: Mapping[str, Sequence[History]]) -> None:
    """Plot validation mAP by epoch. ``histories`` maps a model's name to the history of each of its seeds."""
    with _open_figure(path, 2, (10, 4)) as subplots:
        for axes, key in zip(subplots, ('mAP50', 'mAP50_95'), strict=True):
            for seed_histories in histories.values():
                _plot_by_epoch(axes, seed_histories, key)
            axes.set(ylabel=METRICS[key], ylim=(0, None))
        _add_legend(subplots[-1], list(histories))


def plot_precision_recall(path: Path, evaluation: Evaluation) -> None:
    """Plot precision against recall, and F1 against the score threshold, at IoU 0.5."""
    recalls, thresholds, per_class = np.linspace(0, 1, 101), np.linspace(0, 1, 201), evaluation.per_class
    precision_curves = np.array([item.precision_curve for item in per_class.values()])
    f1_curves = np.array([item.ranking.compute_precision_recall_f1(thresholds)[2] for item in per_class.values()])
    names = list(per_class) if 1 < len(per_class) <= _MAX_CLASS_CURVES else []
    with _open_figure(path, 2) as (precision_axes, f1_axes):
        for axes, x, curves in ((precision_axes, recalls, precision_curves), (f1_axes, thresholds, f1_curves)):
            axes.plot(x, curves.mean(axis=0), color='black', linestyle='-', linewidth=2, zorder=3)
            for curve in curves[: len(names)]:
                axes.plot(x, curve, linewidth=1)
            axes.set(xlim=(0, 1), ylim=(0, 1.02))
        _add_legend(f1_axes, ['all', *names])
        if evaluation.class_thresholds and names:
            title = 'Threshold of each class'
            for name, line in zip(names, f1_axes.get_lines()[1:], strict=True):
                f1_axes.axvline(evaluation.thresholds[name], color=line.get_color(), linestyle=':', linewidth=1)
        else:
            lower, upper = min(evaluation.thresholds.values()), max(evaluation.thresholds.values())
            title = f'Threshold {lower:.2f}' + f' to {upper:.2f}' * (upper > lower)
            for threshold in {lower, upper}:
                f1_axes.axvline(threshold, color='gray', linestyle=':')
        precision_axes.set(xlabel='Recall', ylabel='Precision', title=f'mAP50 {evaluation.mAP50:.3f}')
        f1_axes.set(xlabel='Score threshold', ylabel='F1', title=title)


def plot_confusion_matrix(path: Path, matrix: np.ndarray, classes: Sequence[str]) -> None:
    """Plot the counts of a (classes + 1, classes + 1) confusion matrix, colored by their fraction of the row."""
    height_in = min(3.2 + 0.25 * len(matrix), 10)
    fractions = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)
    with _open_figure(path, 1, (height_in + 0.4, height_in)) as (axes,):
        axes.imshow(fractions, cmap='Blues', vmin=0, vmax=1)
        axes.grid(False)
        axes.set(xlabel='Predicted class', ylabel='True class')
        if len(classes) <= _MAX_CLASS_TICKS:
            names = [*map(_truncate_name, classes), '(background)']
            axes.set_xticks(range(len(names)), names, rotation=40, ha='right', rotation_mode='anchor')
            axes.set_yticks(range(len(names)), names)
            for row, column in np.argwhere(matrix):
                color = 'white' if fractions[row, column] > 0.55 else 'black'
                axes.text(column, row, matrix[row, column], ha='center', va='center', color=color)


def plot_corruptions(path: Path, models: Sequence[ModelAnalysis]) -> None:
    """Plot each model's mAP50 against severity, with one subplot for each corruption in its ``conditions``."""
    conditions = [model.conditions or {} for model in models]
    with _open_figure(path, len(conditions[0]), (10, 2.8)) as subplots:
        for axes, corruption in zip(subplots, conditions[0], strict=True):
            for by_severity in (by_corruption[corruption] for by_corruption in conditions):
                axes.plot(list(by_severity), [metrics.mAP50 for metrics in by_severity.values()], marker='o')
            axes.set(title=corruption, ylim=(0, 1.02))
            axes.tick_params(axis='x', labelsize=8)
        subplots[0].set_ylabel('mAP50')
        if len(models) > 1:
            _add_legend(subplots[-1], [model.name for model in models])
