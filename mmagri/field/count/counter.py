"""Count the plants in a video, an orthomosaic, a flight or a large image."""

import os
from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mmagri.core.errors import ConfigError, DataError
from mmagri.core.logging import logger
from mmagri.core.packages import import_optional
from mmagri.core.prefetch import prefetch_items
from mmagri.core.progress import track_progress
from mmagri.field.count.stand import Stand, compute_box_centers
from mmagri.field.count.tracking import PlantTracker
from mmagri.field.geometry.association import select_best_classes
from mmagri.field.geometry.camera import Camera, GroundView
from mmagri.field.geometry.motion import MotionEstimator
from mmagri.field.geometry.survey_options import SurveyOptions
from mmagri.field.image_scale import select_image_tile_size
from mmagri.field.spray.rig_file import RigSource, read_camera
from mmagri.field.targets import resolve_score_threshold
from mmagri.inference.predictor import Predictor
from mmagri.inference.tiling import apply_per_class_nms, detect_exhaustively, resolve_tile_size
from mmagri.io.drawing import draw_boxes, get_class_color
from mmagri.io.files import stage_output_directory
from mmagri.io.frame_sources import VideoFileSource
from mmagri.io.images import MAX_PIXELS, read_image, write_image
from mmagri.io.video import VideoWriter, is_video
from mmagri.structures.classes import match_classes
from mmagri.structures.letterbox import resize_image
from mmagri.structures.results.field import CountResult

_PREVIEW_SIZE = 2000
_MAX_BLACK_LEVEL = 20  # of the frames that end a fade-out

type _SourceCount = tuple[Stand, dict[str, Any]]  # with the fields of CountResult that depend on the source type


@dataclass(frozen=True)
class CountOptions:
    """The arguments of :func:`mmagri.count`, which documents them."""

    tile: int | str | None
    rig: RigSource | None
    crop: str | None
    score: float | None
    boundary: Path | None
    plots: Path | None
    plot_id: str | None
    survey: SurveyOptions


def count_plants(
    predictor: Predictor, source: Path, options: CountOptions, out: str | os.PathLike[str] | None
) -> CountResult:
    """Count the plants that ``predictor`` detects in ``source``, and write the files to ``out``."""
    if not source.exists():
        raise DataError(f'There is no file at {source}. Give a video, an orthomosaic, an image or a directory.')
    if options.rig is not None and not is_video(source):
        raise ConfigError(f'--rig applies only to a video, got {source}.')
    if options.plot_id is not None and options.plots is None:
        raise ConfigError('--plot-id names an attribute of the --plots file. Give that file too.')
    info, crop = predictor.info, options.crop
    score = resolve_score_threshold(options.score, info.score_threshold)
    thresholds = info.get_thresholds(options.score)
    crop_label = (
        int(match_classes([crop], info.classes, '--crop')[0]) if crop else 0 if len(info.classes) == 1 else None
    )
    with ExitStack() as stack:
        directory = None if out is None else stack.enter_context(stage_output_directory(out))
        if survey_count := _count_if_georeferenced(predictor, source, options, crop_label, thresholds, directory):
            stand, fields = survey_count
        elif is_video(source):
            camera = None if options.rig is None else read_camera(options.rig)
            predictor = predictor.without_detection_limit().with_tile_size(resolve_tile_size(options.tile, info))
            stand, fields = _count_video(predictor, VideoFileSource(source), camera, crop_label, thresholds, directory)
            fields['tile_size'] = predictor.info.tile_size
        else:
            stand, fields = _count_image(predictor.without_detection_limit(), source, options, crop_label, directory)
    if crop_label is None:
        logger.info('To measure spacing and gaps, name the class that is planted in rows with --crop.')
    class_counts = Counter(stand.plants.names)
    return CountResult(
        count=len(stand.plants),
        per_class={name: class_counts[name] for name in stand.plants.classes},
        unit=stand.unit,
        rows=stand.rows.compute_statistics() if stand.rows else None,
        score=score,
        class_thresholds=thresholds if set(thresholds.values()) != {score} else None,
        out=None if out is None else str(out),
        **fields,
    )


def _count_if_georeferenced(
    predictor: Predictor,
    source: Path,
    options: CountOptions,
    crop_label: int | None,
    thresholds: Mapping[str, float],
    directory: Path | None,
) -> _SourceCount | None:
    is_tiff = source.suffix.lower() in ('.tif', '.tiff')
    if is_tiff or source.is_dir():
        for module in 'rasterio', 'pyproj', 'shapely':
            import_optional(module, 'Reading georeferenced images', 'rasterio pyproj shapely')
        from mmagri.field.count.survey_count import count_survey, read_regions
        from mmagri.field.geometry.mosaic import NotGeoreferencedError
        from mmagri.field.surveys import open_survey

        regions = read_regions(options.boundary, options.plots, options.plot_id)
        with suppress(NotGeoreferencedError), open_survey(source, options.survey, predictor.info.white_level) as survey:
            return count_survey(predictor, survey, options.tile, crop_label, thresholds, regions, directory)
    if options.boundary or options.plots:
        raise ConfigError(f'--boundary and --plots need a GeoTIFF or a directory of geotagged images, got {source}.')
    if is_tiff:
        logger.warning(f'{source} is not georeferenced, so it is read as a whole image and lengths are in pixels.')
    elif options.survey != SurveyOptions():
        raise ConfigError(
            f'--bands and --white-level apply only to a TIFF, and --gps-error to a directory; got {source}.'
        )
    return None


def _read_whole_image(path: Path, options: SurveyOptions, model_white_level: int | None) -> np.ndarray:
    if options == SurveyOptions():
        return read_image(path, white_level=model_white_level)
    from mmagri.io.rasters import open_raster

    with open_raster(path, model_white_level, options.bands, options.white_level) as raster:
        if raster.width * raster.height > MAX_PIXELS:
            raise DataError(f'{path} exceeds {MAX_PIXELS // 10**6} megapixels. Export it as a GeoTIFF with its CRS.')
        return raster.read_window(0, 0, raster.width, raster.height).image


def _count_image(
    predictor: Predictor, path: Path, options: CountOptions, crop_label: int | None, directory: Path | None
) -> _SourceCount:
    image = _read_whole_image(path, options.survey, predictor.info.white_level)
    tile_size = select_image_tile_size(predictor, options.tile, lambda _: image, 1, (image.shape[1], image.shape[0]))
    detections = apply_per_class_nms(detect_exhaustively(predictor.with_tile_size(tile_size), image, options.score))
    plants = detections[select_best_classes(detections)]
    stand = Stand.from_plants(plants, compute_box_centers(plants.boxes_xyxy), 'px', crop_label)
    if directory:
        stand.write_tables(directory, ['x_px', 'y_px'], stand.positions, 1)
        image_size = np.array(image.shape[1::-1])
        preview_size = np.ceil(image_size * min(1, _PREVIEW_SIZE / image_size.max())).astype(int)
        preview = stand.draw_preview(resize_image(image, *preview_size.tolist()), preview_size / image_size)
        write_image(directory / 'preview.png', preview)
    return stand, {'tile_size': tile_size}


def _count_video(
    predictor: Predictor,
    video: VideoFileSource,
    camera: Camera | None,
    crop_label: int | None,
    thresholds: Mapping[str, float],
    directory: Path | None,
) -> _SourceCount:
    height, width = next(iter(video)).image.shape[:2]
    pixel_view = GroundView(np.array([[1.0, 0, -width / 2], [0, -1, height], [0, 0, 1]]), 0, height)
    view = camera.compute_view(width, height) if camera else pixel_view
    motion, tracker = (
        MotionEstimator(view, (width, height), str(video)),
        PlantTracker(view, (width, height), thresholds),
    )
    has_lost_end = False
    with ExitStack() as stack:
        writer = directory and stack.enter_context(VideoWriter(directory / 'overlay.mp4', video.frame_rate))
        for frame in track_progress(prefetch_items(video), 'Frames', video.frame_count):
            detections = detect_exhaustively(predictor, frame.image, min(tracker.min_scores.values()))
            detections = apply_per_class_nms(detections.filter_by_score(tracker.min_scores))
            detections = detections[select_best_classes(detections)]
            if pose := motion.locate_frame(frame.image, frame.time_s):
                # Located frames on both sides of a lost frame overlap, so they show all of its ground.
                track_ids, has_lost_end = tracker.add_frame(pose, detections), False
            else:
                track_ids, has_lost_end = (
                    np.full(len(detections), -1),
                    has_lost_end or frame.image.mean() > _MAX_BLACK_LEVEL,
                )
            if writer:
                tracked, numbers = detections[track_ids >= 0], track_ids[track_ids >= 0] + 1
                captions = [f'{name} #{number}' for name, number in zip(tracked.names, numbers, strict=True)]
                colors = [get_class_color(label) for label in tracked.labels]
                writer.write(draw_boxes(frame.image, tracked.boxes_xyxy, colors, captions), frame.time_s)
    frame_count = tracker.frame_count + motion.lost_frame_count
    if frame_count < 2:
        raise DataError(f'{video} has one frame, and tracking requires at least two. Save the frame as an image.')
    if has_lost_end or tracker.frame_count < 2:
        raise motion.build_tracking_error()
    plants, marginal_count = tracker.collect_plants(predictor.info.classes)
    unit = 'm' if camera else 'px'
    stand = Stand.from_plants(plants, compute_box_centers(plants.boxes_xyxy), unit, crop_label)
    if directory:
        stand.write_tables(directory, [f'right_{unit}', f'ahead_{unit}'], stand.positions, 3)
    distance = round(float(np.linalg.norm(motion.pose.position)), 3)
    return stand, dict(
        beside=marginal_count, frames=frame_count, lost_frames=motion.lost_frame_count, distance=distance
    )
