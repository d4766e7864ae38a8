"""Pascal VOC XML, one file per image: a VOCdevkit with its split lists, or files from LabelImg and similar tools."""

import math
from dataclasses import replace
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from mmagri.annotations.formats import FileNames, OutputFiles
from mmagri.annotations.parsing.documents import (
    LabelError,
    build_mapping,
    parse_flag,
    parse_image_size,
    parse_number,
)
from mmagri.annotations.parsing.file_index import FileIndex
from mmagri.annotations.parsing.records import ImageRecord, ParsedAnnotations
from mmagri.annotations.parsing.shapes import Shape
from mmagri.annotations.parsing.split_lists import apply_split_lists
from mmagri.structures.dataset import Dataset


def read_annotations(file_index: FileIndex) -> ParsedAnnotations | None:
    """Read every XML file in ``file_index`` whose root is a VOC ``annotation``."""
    documents = {
        path: root
        for path, root in file_index.xml_documents.items()
        if root.tag in ('annotation', 'annotations')
        and any(root.find(tag) is not None for tag in ('object', 'filename', 'size'))
    }
    if not documents:
        return None
    parsed, records = ParsedAnnotations(file_index), []
    for path, root in documents.items():
        reference = file_index.get_image_reference(path, root.findtext('filename'))
        record = ImageRecord(reference, path, split=file_index.get_split(path))
        records.append(record)
        # The VOC challenge uses 1-based inclusive pixel indices. Labeling tools write continuous coordinates.
        is_one_based = 'VOC20' in root.findtext('source/database', '')
        with parsed.collect_errors(path):
            record.size = parse_image_size(root.findtext('size/width'), root.findtext('size/height'))
            for number, element in enumerate(root.findall('object'), 1):
                parsed.location = f'object {number}'
                _validate_unique_fields(element)
                if not parse_flag(element.findtext('deleted')):
                    shape = _parse_shape(element, is_one_based)
                    record.add_object(element.findtext('name'), shape, parse_flag(element.findtext('difficult')))
    parsed.add_records(records)
    apply_split_lists(parsed)
    return parsed


def _validate_unique_fields(element: Element) -> None:
    """Raise LabelError if an ``object`` has two different classes, flags or boxes."""
    fields = [child for child in element if child.tag in ('name', 'difficult', 'bndbox')]
    if len(fields) > len({child.tag for child in fields}):
        build_mapping([(child.tag, ' '.join(' '.join(child.itertext()).split())) for child in fields])


def _parse_polygon(element: Element) -> Shape:
    xs, ys = ([child.text for child in element.iter() if child.tag.rstrip('0123456789') == axis] for axis in 'xy')
    return Shape.from_points(xs, ys, is_polygon=True)


def _parse_shape(element: Element, is_one_based: bool) -> Shape:
    """Parse the geometry of an ``object``. The boxes of nested ``part`` elements are ignored."""
    if (box := element.find('bndbox')) is not None:
        x1, y1, x2, y2 = Shape.from_points(
            map(box.findtext, ('xmin', 'xmax')), map(box.findtext, ('ymin', 'ymax'))
        ).box_xyxy
        angle_deg = element.findtext("attributes/attribute[name='rotation']/value")  # CVAT
        shape = Shape((x1 - is_one_based, y1 - is_one_based, x2, y2)).rotate_box(angle_deg or 0)
        if (polygon := element.find('polygon')) is not None and len(polygon):  # Roboflow
            outline = _parse_polygon(polygon)
            shape.validate_outline(outline, 'bndbox')
            return replace(shape, polygons=outline.polygons)
        return shape
    if (box := element.find('robndbox')) is not None:
        x, y, width, height, angle_rad = map(box.findtext, ('cx', 'cy', 'w', 'h', 'angle'))
        return Shape.from_center(x, y, width, height, math.degrees(parse_number(angle_rad)))
    if (polygon := element.find('polygon')) is not None:
        return _parse_polygon(polygon)
    raise LabelError('has no bndbox. Add one, or remove the object.')


def generate_files(dataset: Dataset, file_names: FileNames) -> OutputFiles:
    """Yield ``Annotations/*.xml``, ``JPEGImages/*``, the split lists and the class lists for ``dataset``."""
    yield 'classes.txt', ''.join(f'{name}\n' for name in dataset.classes)
    labels = dict.fromkeys(('background', *dataset.classes))  # CVAT imports no other classes than those in this file
    yield 'labelmap.txt', ''.join(f'{name}:::\n' for name in labels)
    lists = {split: dataset.get_split(split) for split in dataset.splits} or {'default': dataset.images}
    if {'train', 'val'} <= lists.keys():
        lists['trainval'] = lists['train'] + lists['val']
    for name, images in lists.items():
        yield f'ImageSets/Main/{name}.txt', ''.join(f'{file_names[image.name].stem}\n' for image in images)
    for image in dataset.images:
        file_name = file_names[image.name]
        root = Element('annotation')
        ElementTree.SubElement(root, 'folder').text = 'JPEGImages'
        ElementTree.SubElement(root, 'filename').text = str(file_name)
        _append_element(root, 'size', width=image.width, height=image.height, depth=3)
        boxes = image.boxes_xyxy.astype(float).round(3).tolist()
        for label, box, ignored in zip(image.labels, boxes, image.ignored, strict=True):
            element = _append_element(
                root, 'object', name=dataset.classes[label], pose='Unspecified', truncated=0, difficult=int(ignored)
            )
            x1, y1, x2, y2 = (f'{value:.9g}' for value in box)
            _append_element(element, 'bndbox', xmin=x1, ymin=y1, xmax=x2, ymax=y2)
        ElementTree.indent(root)
        yield f'JPEGImages/{file_name}', image.path
        yield f'Annotations/{file_name.stem}.xml', ElementTree.tostring(root, encoding='unicode') + '\n'


def _append_element(parent: Element, tag: str, **children: object) -> Element:
    element = ElementTree.SubElement(parent, tag)
    for child_tag, value in children.items():
        ElementTree.SubElement(element, child_tag).text = str(value)
    return element
