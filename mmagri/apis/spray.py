"""Valve commands from a video or camera, and spray scores on labeled images."""

from __future__ import annotations  # keeps inspect.signature working without the imports for type checking

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mmagri.apis.predict import load_model
from mmagri.core.errors import ConfigError
from mmagri.structures.results.spray import SprayResult, SprayScoresResult, ValveTestResult

if TYPE_CHECKING:
    import numpy as np

    from mmagri.field.spray.outputs import ValveCommand, ValveOutput
    from mmagri.field.spray.rig_file import RigSource
    from mmagri.field.spray.speed import SpeedArgument
    from mmagri.field.targets import Targets
    from mmagri.inference.predictor import Predictor
    from mmagri.io.frame_sources import FrameSource


type SourceArgument = str | os.PathLike[str] | int | FrameSource | Iterable[tuple[float, np.ndarray]]


def spray(
    model: str | os.PathLike[str] | Predictor,
    source: SourceArgument | Sequence[SourceArgument] | None,
    rig: RigSource,
    *,
    target: str | Sequence[str],
    protect: str | Sequence[str] = (),
    on_command: Callable[[ValveCommand], object] | None = None,
    output: ValveOutput | None = None,
    speed: SpeedArgument | None = None,
    score: float | None = None,
    tile: int | str | None = 'auto',
    config: str | os.PathLike[str] | None = None,
    overlay: str | os.PathLike[str] | None = None,
    record: str | os.PathLike[str] | None = None,
    actuate: bool = False,
) -> SprayResult:
    """Time each nozzle's valve from cameras, or replay videos. However the run ends, all valves are closed.

    Args:
        model: A checkpoint, work dir or export, or ``vegetation``.
        source: For each camera, a video file, a camera index, an RTSP or HTTP URL, or a GStreamer pipeline; by default
            those in the rig. In Python, also a ``FrameSource`` or an iterator of (time_s, BGR array).
        rig: The YAML file that describes cameras, nozzles, delays, sensors and valves. In Python, also a mapping.
        target: The classes to spray. Required. ``vegetation`` is all green outside the ``protect`` classes.
        protect: The classes that must not be sprayed, even if a target is left untreated.
        on_command: A function to use as the valve output. In a live run it is called from the timing thread when a
            command is due, and must return quickly.
        output: A ``ValveOutput``, which overrides the rig's ``output`` section and is closed at the end. A live source
            requires an output; a replay without one returns its ``commands``.
        speed: A number in m/s, a CSV or NMEA 0183 log, or ``-`` for one number per line on standard input; by default
            the rig's ``speed_source``, or its ``speed_m_s`` for a video. In Python, also a ``SpeedSource`` or a
            function of the seconds since the first frame.
        score: The score threshold for targets; by default the model's for each class.
        tile: ``auto`` for the model's own scale, ``off`` to resize each whole image to the input size, or the number
            of image pixels that correspond to the edge of a training input.
        config: A checkpoint's config, which is trusted and may build any registered module.
        overlay: A new video file that shows the detections and the sprayed ground.
        record: A new GeoJSON file for the as-applied record; by default, a live run uses the rig's
            ``record.directory``.
        actuate: Replay a video in real time and switch the rig's valves, for a bench test.
    """
    from contextlib import ExitStack

    from mmagri.field.spray.controller import run_sprayer
    from mmagri.field.spray.devices import open_devices, open_frame_sources
    from mmagri.field.spray.outputs import CallbackOutput
    from mmagri.field.spray.rig_file import read_rig

    if on_command is not None and output is not None:
        raise ConfigError('on_command and output are mutually exclusive. Pass one of them.')
    rig = read_rig(rig)
    sources, record_path = open_frame_sources(source, rig), None if record is None else Path(record).expanduser()
    predictor, targets = _select_targets(load_model(model, tile=tile, config=config), target, protect, score)
    output = output if on_command is None else CallbackOutput(on_command, rig.heartbeat_records)
    with ExitStack() as stack:
        devices = open_devices(stack, rig, sources, speed, output, record_path, actuate)
        return run_sprayer(predictor, devices, rig, targets, None if overlay is None else Path(overlay))


def pulse_valves(rig: RigSource, *, pulse_s: float = 0.5, output: ValveOutput | None = None) -> ValveTestResult:
    """Open each nozzle in turn, from the left, to check the wiring. However the test ends, all valves are closed.

    Args:
        rig: The rig file, or a mapping.
        pulse_s: The seconds for which each valve is open.
        output: A ``ValveOutput``, which overrides the rig's ``output`` section and is closed at the end.
    """
    from mmagri.field.spray.rig_file import read_rig
    from mmagri.field.spray.valve_test import run_valve_test

    return run_valve_test(read_rig(rig), pulse_s, output)


def spray_scores(
    model: str | os.PathLike[str] | Predictor,
    data: str | os.PathLike[str] | None = None,
    *,
    target: str | Sequence[str],
    protect: str | Sequence[str] = (),
    split: str | None = None,
    format: str | None = None,
    class_map: Mapping[str, str] | None = None,
    classes: Sequence[str] | None = None,
    nozzles: Sequence[int] = (1, 2, 4, 8),
    score: float | None = None,
    tile: int | str | None = 'auto',
    config: str | os.PathLike[str] | None = None,
    coverage: float = 0.9,
    margin: float = 0.0,
) -> SprayScoresResult:
    """Score what a model would spray on labeled images, over nozzle counts and score thresholds.

    Args:
        model: A checkpoint, work dir or export, or ``vegetation``.
        data: A dataset directory, dataset YAML or annotation file. In Python, by default the model's training data.
        target: The classes to spray. Required. ``vegetation`` is all green outside the ``protect`` classes.
        protect: The classes that must not be sprayed.
        split: ``train``, ``val``, ``test`` or ``all``; by default test, else val, else all.
        format: The annotation format, if a directory contains more than one.
        class_map: Rename classes, as ``OLD=NEW``. Classes with the same new name become one.
        classes: Keep only these classes, named as after the renaming. Other objects become background.
        nozzles: The numbers of nozzles across an image to score.
        score: A score threshold to add to the table; by default the model's.
        tile: As for :func:`spray`.
        config: As for :func:`spray`.
        coverage: Report the highest threshold at which this fraction of the targets is sprayed.
        margin: Padding on every edge of a detection, as a fraction of the image height.
    """
    from mmagri.evaluation.held_out import load_evaluation_split
    from mmagri.field.spray.scores import sweep_spray_scores
    from mmagri.inference.vegetation import relabel_as_vegetation
    from mmagri.structures.classes import ClassSelection

    predictor, targets = _select_targets(load_model(model, tile=tile, config=config), target, protect, score)
    dataset, split = load_evaluation_split(
        predictor.info.data, data, split, format, ClassSelection.parse(class_map, classes)
    )
    dataset = relabel_as_vegetation(dataset, predictor.info)
    return sweep_spray_scores(predictor, dataset, split, targets, nozzles, coverage, margin)


def _select_targets(
    predictor: Predictor, target: str | Sequence[str], protect: str | Sequence[str], score: float | None
) -> tuple[Predictor, Targets]:
    from mmagri.field.targets import Targets
    from mmagri.inference.vegetation import add_vegetation_class

    predictor = add_vegetation_class(predictor, target, protect)
    return predictor, Targets.from_names(
        target, protect, predictor.info.classes, predictor.info.get_thresholds(), score
    )
