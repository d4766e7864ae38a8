"""Measure the recall, sprayed area and speed of the vegetation detector, for docs/green_on_brown.md."""

import argparse
import time
from pathlib import Path

import cv2
import numpy as np

import mmagri
from mmagri.annotations.reader import read_dataset
from mmagri.inference.vegetation import add_vegetation_class
from mmagri.io.images import read_image
from mmagri.io.tables import format_table

MARGIN_PX = 8
GAINS_BGR = {
    'unchanged': (1, 1, 1),
    'exposure x 0.4': (0.4, 0.4, 0.4),
    'exposure x 1.6': (1.6, 1.6, 1.6),
    'warm': (0.85, 1, 1.15),
    'cold': (1.15, 1, 0.85),
}


def paint_boxes(boxes_xyxy: np.ndarray, shape: tuple[int, ...], margin_px: int) -> np.ndarray:
    """Return the boolean union of the padded boxes."""
    mask = np.zeros(shape[:2], bool)
    for left, top, right, bottom in (boxes_xyxy + np.array([-1, -1, 1, 1]) * margin_px).round().clip(0).astype(int):
        mask[top:bottom, left:right] = True
    return mask


def measure_spraying(model: mmagri.Predictor, data: Path, split: str, conditions: list[str], crop: list[str]) -> None:
    """Print one row per condition. A plant counts as sprayed if half of its box is."""
    dataset = read_dataset(data)
    sprayed_fractions: dict[str, list[float]] = {condition: [] for condition in conditions}
    areas: dict[str, list[float]] = {condition: [] for condition in conditions}
    labeled_areas, is_crop = [], []
    for record in dataset.get_split(split):
        image = read_image(record.path)
        labeled_areas.append(paint_boxes(record.boxes_xyxy, image.shape, MARGIN_PX).mean())
        is_crop += [dataset.classes[label] in crop for label in record.labels]
        boxes = np.c_[np.floor(record.boxes_xyxy[:, :2]), np.ceil(record.boxes_xyxy[:, 2:])].astype(int)
        for condition in conditions:
            detections = model(cv2.multiply(image, GAINS_BGR[condition]))
            is_protected = np.isin(detections.names, crop)
            is_sprayed = paint_boxes(detections.boxes_xyxy[~is_protected], image.shape, MARGIN_PX)
            is_sprayed &= ~paint_boxes(detections.boxes_xyxy[is_protected], image.shape, MARGIN_PX)
            areas[condition].append(is_sprayed.mean())
            sprayed_fractions[condition] += [is_sprayed[y1:y2, x1:x2].mean() for x1, y1, x2, y2 in boxes]
    rows, crop_mask = [], np.array(is_crop)
    for condition in conditions:
        is_hit = np.array(sprayed_fractions[condition]) >= 0.5
        crop_text = f'{is_hit[crop_mask].mean():.1%}' if crop else '-'
        rows.append([condition, f'{is_hit[~crop_mask].mean():.1%}', f'{np.mean(areas[condition]):.1%}', crop_text])
    print(f'{data} {split}: {len(labeled_areas)} images, {len(is_crop)} plants, {np.mean(labeled_areas):.1%} labeled')
    print(format_table(['condition', 'recall', 'area sprayed', 'crop sprayed'], rows), flush=True)


def measure_frame_time(model: mmagri.Predictor, data: Path) -> None:
    """Print the median CPU time of a 720p frame on one thread."""
    seconds = []
    for record in read_dataset(data).images[:30]:
        frame, start_s = cv2.resize(read_image(record.path), (1280, 720)), time.process_time()
        model(frame)
        seconds.append(time.process_time() - start_s)
    print(f'{1000 * np.median(seconds):.1f} ms per 720p frame\n')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('data', type=Path, nargs='+', help='labeled datasets')
    parser.add_argument('--split', default='val')
    parser.add_argument('--conditions', nargs='+', choices=GAINS_BGR, default=list(GAINS_BGR))
    parser.add_argument('--model', default='vegetation', help='a crop detector, for the hybrid mode')
    parser.add_argument('--crop', nargs='+', default=[], help="that model's crop classes")
    args = parser.parse_args()
    cv2.setNumThreads(1)
    model = add_vegetation_class(mmagri.load_model(args.model), 'vegetation', args.crop)
    for data in args.data:
        measure_spraying(model, data, args.split, args.conditions, args.crop)
        measure_frame_time(model, data)


if __name__ == '__main__':
    main()
