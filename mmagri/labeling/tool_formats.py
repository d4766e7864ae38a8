"""Write a model's boxes as CVAT, Label Studio and LabelMe import them, each marked as model-labelled."""

import json
from collections.abc import Callable, Sequence
from urllib.parse import quote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from mmagri.annotations.formats import MODEL_LABEL_MARK, FileNames, OutputFiles
from mmagri.io.drawing import get_class_color
from mmagri.structures.dataset import AnnotatedImage, Dataset

type Box = tuple[str, float, float, float, float, float]
"""Class name, score, x1, y1, x2 and y2."""


def _list_boxes(dataset: Dataset, image: AnnotatedImage, scores: np.ndarray) -> list[Box]:
    rows = zip(
        image.labels,
        scores.astype(float).round(4).tolist(),
        image.boxes_xyxy.astype(float).round(2).tolist(),
        strict=True,
    )
    return [(dataset.classes[label], score, x1, y1, x2, y2) for label, score, (x1, y1, x2, y2) in rows]


def _format_color(label: int) -> str:
    return f'#{bytes(get_class_color(label)[::-1]).hex()}'


def _format_xml(root: Element) -> str:
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding='unicode') + '\n'


def _generate_cvat_files(
    dataset: Dataset, file_names: FileNames, scores: Sequence[np.ndarray], model_name: str
) -> OutputFiles:
    """Yield ``annotations.xml`` in the format CVAT 1.1, and ``labels.json`` for the raw label editor of a task."""
    root = Element('annotations')
    SubElement(root, 'version').text = '1.1'
    task = SubElement(SubElement(root, 'meta'), 'task')
    for tag, text in dict(
        name=f'{MODEL_LABEL_MARK} by {model_name}', size=len(dataset.images), mode='annotation'
    ).items():
        SubElement(task, tag).text = str(text)
    labels = [dict(name=name, color=_format_color(label), type='any') for label, name in enumerate(dataset.classes)]
    labels_element = SubElement(task, 'labels')
    for label in labels:
        element = SubElement(labels_element, 'label')
        for tag, text in (label | {'attributes': ''}).items():
            SubElement(element, tag).text = text
    # A task numbers its frames in the order of their names.
    items = sorted(zip(dataset.images, scores, strict=True), key=lambda item: str(file_names[item[0].name]))
    for index, (image, image_scores) in enumerate(items):
        size = dict(width=str(image.width), height=str(image.height))
        element = SubElement(root, 'image', dict(id=str(index), name=str(file_names[image.name])) | size)
        for name, _, *box in _list_boxes(dataset, image, image_scores):
            corners = dict(zip(('xtl', 'ytl', 'xbr', 'ybr'), map(str, box), strict=True))
            SubElement(element, 'box', dict(label=name, source='auto', occluded='0', z_order='0') | corners)
    yield 'annotations.xml', f'<?xml version="1.0" encoding="utf-8"?>\n{_format_xml(root)}'
    yield 'labels.json', json.dumps([label | {'attributes': []} for label in labels], indent=1) + '\n'


def _generate_label_studio_files(
    dataset: Dataset, file_names: FileNames, scores: Sequence[np.ndarray], model_name: str
) -> OutputFiles:
    """Yield ``tasks.json``, whose boxes are predictions and not annotations, and the labeling interface for it."""
    view = Element('View')
    SubElement(view, 'Image', name='image', value='$image', zoom='true', zoomControl='true')
    control = SubElement(view, 'RectangleLabels', name='label', toName='image', canRotate='false')
    for label, name in enumerate(dataset.classes):
        SubElement(control, 'Label', value=name, background=_format_color(label))
    yield 'label_config.xml', _format_xml(view)
    tasks = []
    for image, image_scores in zip(dataset.images, scores, strict=True):
        scale_x, scale_y = 100 / image.width, 100 / image.height
        results = [
            {
                'id': f'box{index}',
                'type': 'rectanglelabels',
                'from_name': 'label',
                'to_name': 'image',
                'original_width': image.width,
                'original_height': image.height,
                'image_rotation': 0,
                'score': score,
                'value': {
                    'x': x1 * scale_x,
                    'y': y1 * scale_y,
                    'width': min((x2 - x1) * scale_x, 100),
                    'height': min((y2 - y1) * scale_y, 100),
                    'rotation': 0,
                    'rectanglelabels': [name],
                },
            }
            for index, (name, score, x1, y1, x2, y2) in enumerate(_list_boxes(dataset, image, image_scores))
        ]
        prediction = {
            'model_version': f'{MODEL_LABEL_MARK} by {model_name}',
            'score': round(float(image_scores.sum()) / max(len(results), 1), 4),
            'result': results,
        }
        url = f'/data/local-files/?d=images/{quote(str(file_names[image.name]))}'
        tasks.append(json.dumps({'data': {'image': url}, 'predictions': [prediction]}))
    yield 'tasks.json', f'[\n{",\n".join(tasks)}\n]\n'


def _generate_labelme_files(
    dataset: Dataset, file_names: FileNames, scores: Sequence[np.ndarray], model_name: str
) -> OutputFiles:
    """Yield a JSON file beside each image, and the class list for ``labelme --labels``."""
    yield 'labels.txt', ''.join(f'{name}\n' for name in dataset.classes)
    for image, image_scores in zip(dataset.images, scores, strict=True):
        shapes: list[dict[str, object]] = [
            {
                'label': name,
                'points': [[x1, y1], [x2, y2]],
                'group_id': None,
                'description': f'{MODEL_LABEL_MARK} by {model_name}, score {score:.2f}',
                'shape_type': 'rectangle',
                'flags': {},
            }
            for name, score, x1, y1, x2, y2 in _list_boxes(dataset, image, image_scores)
        ]
        document = {
            'version': '5.0.0',
            'flags': {MODEL_LABEL_MARK: True},
            'shapes': shapes,
            'imagePath': str(file_names[image.name]),
            'imageData': None,
            'imageHeight': image.height,
            'imageWidth': image.width,
        }
        yield f'images/{file_names[image.name].stem}.json', json.dumps(document, indent=1) + '\n'


TOOL_WRITERS: dict[str, Callable[[Dataset, FileNames, Sequence[np.ndarray], str], OutputFiles]] = {
    'cvat': _generate_cvat_files,
    'labelstudio': _generate_label_studio_files,
    'labelme': _generate_labelme_files,
}
"""Each takes the dataset, its file names in ``images/``, the (N,) scores of each image and the model's name."""
