"""CVAT XML, for images and for video tracks."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element

from mmagri.annotations.parsing.documents import LabelError, parse_flag, parse_image_size, parse_number, parse_text
from mmagri.annotations.parsing.file_index import FileIndex
from mmagri.annotations.parsing.groups import Part, add_parts, enclose_keypoints
from mmagri.annotations.parsing.keypoints import HIDDEN, VISIBLE, NamedKeypoint
from mmagri.annotations.parsing.paths import infer_split
from mmagri.annotations.parsing.records import ImageRecord, ParsedAnnotations
from mmagri.annotations.parsing.shapes import Shape

_FRAME_STEM = re.compile(r'frame_?(\d{1,9})', re.IGNORECASE)
_SVG_ELEMENT = re.compile(r'<(?:line|circle) ([^<>]*)>')
_SVG_ATTRIBUTE = re.compile(r'data-([a-z-]{1,20})="([^"]*)"')
_EXTRACTION_REMEDY = (
    'Export again with "Save images", or extract the frames with: '
    'ffmpeg -i VIDEO -fps_mode passthrough -start_number 0 frame_%06d.png'
)


def read_annotations(file_index: FileIndex) -> ParsedAnnotations | None:
    """Read every XML file in ``file_index`` whose root is CVAT's ``annotations``."""
    documents = {
        path: root
        for path, root in file_index.xml_documents.items()
        if root.tag == 'annotations' and any(root.find(tag) is not None for tag in ('image', 'track', 'meta'))
    }
    if not documents:
        return None
    parsed = ParsedAnnotations(file_index, lists_background=True)
    for path, root in documents.items():
        labels = [label for label in root.iterfind('meta/*/labels/label') if label.find('parent') is None]
        parsed.class_lists.append(
            [label.findtext('name', '').strip() for label in labels if label.findtext('type') != 'tag']
        )
        with parsed.collect_errors(path):
            for label in labels:
                _parse_skeleton_label(parsed, label)
            parsed.add_records(_parse_images(parsed, path, root) + _parse_tracks(parsed, path, root))
    return parsed


def _parse_skeleton_label(parsed: ParsedAnnotations, label: Element) -> None:
    """Read the keypoint names and edges from the SVG drawing of a skeleton label."""
    elements = [dict(_SVG_ATTRIBUTE.findall(text)) for text in _SVG_ELEMENT.findall(label.findtext('svg', ''))]
    nodes = [element for element in elements if 'label-name' in element]
    index_by_id = {node.get('node-id'): index for index, node in enumerate(nodes)}
    edges = [
        [index_by_id.get(element.get(key), -1) for key in ('node-from', 'node-to')]
        for element in elements
        if 'node-from' in element
    ]
    if nodes:
        parsed.get_keypoint_schema(label.findtext('name', '')).add_names((node['label-name'] for node in nodes), edges)


def _create_record(
    file_index: FileIndex, path: Path, subset: str, name: str, size: tuple[int, int] | None
) -> ImageRecord:
    split = infer_split(subset) or file_index.get_split(path, use_file_name=True)
    return ImageRecord(f'{subset}/{name}'.lstrip('/'), path, size, split)


def _parse_images(parsed: ParsedAnnotations, path: Path, root: Element) -> list[ImageRecord]:
    records = []
    for image in root.iterfind('image'):
        name = image.attrib['name']
        parsed.location = f'image {name!r}'
        size = parse_image_size(image.get('width'), image.get('height'))
        record = _create_record(parsed.file_index, path, image.get('subset', ''), name, size)
        add_parts(parsed, record, [_parse_part(element, element) for element in image if _is_shape(element)])
        record.is_model_labeled = {element.get('source') for element in image if _is_shape(element)} == {'auto'}
        records.append(record)
    is_video = root.findtext('meta/*/mode') == 'interpolation'
    if is_video and not all(parsed.file_index.find_images(Path(record.reference).name) for record in records):
        parsed.location = ''  # frames that were extracted separately may be numbered from 1
        _find_extra_frames(_list_tasks(root, ''), set(_find_frame_images(parsed.file_index, path, '')))
    return records


def _parse_tracks(parsed: ParsedAnnotations, path: Path, root: Element) -> list[ImageRecord]:
    """Return one record per frame, with the shapes of all tracks. A frame of the task without shapes is background."""
    parts_by_subset: dict[str, dict[int, list[Part]]] = {}
    for track in root.iterfind('track'):
        parsed.location = f'track {track.get("id")}'
        parts_by_frame = parts_by_subset.setdefault(track.get('subset', ''), defaultdict(list))
        for element in filter(_is_shape, track):
            parts_by_frame[int(parse_number(element.attrib['frame']))].append(_parse_part(element, track))
    parsed.location = ''
    sizes = {
        parse_image_size(size.findtext('width'), size.findtext('height'))
        for size in root.iterfind('meta//original_size')
    }
    size, records = sizes.pop() if len(sizes) == 1 else None, []
    for subset, parts_by_frame in parts_by_subset.items():
        image_by_frame = _find_frame_images(parsed.file_index, path, subset)
        extra_frames = _find_extra_frames(_list_tasks(root, subset), set(image_by_frame))
        if not image_by_frame:
            raise LabelError(f'has video tracks, but no frame images were found. {_EXTRACTION_REMEDY}')
        for frame in sorted(image_by_frame.keys() | parts_by_frame.keys()):
            image = image_by_frame.get(frame)
            record = _create_record(
                parsed.file_index, path, subset, image.stem if image else f'frame_{frame:06d}', size
            )
            add_parts(parsed, record, parts_by_frame.get(frame, ()))
            if record.objects or (image and frame not in extra_frames):
                records.append(record)
            elif image:
                parsed.unlabeled_images[image] = 'is not a frame of the CVAT task, so it is unlabeled.'
    return records


def _find_frame_images(file_index: FileIndex, path: Path, subset: str) -> dict[int, Path]:
    """Return the images with a frame number in their name that belong to ``subset`` of the XML file ``path``."""
    stems = {int(match[1]): match[0] for image in file_index.images if (match := _FRAME_STEM.fullmatch(image.stem))}
    matches = file_index.resolve_references([(f'{subset}/{stem}', path) for stem in stems.values()])
    return {frame: images[0] for frame, images in zip(stems, matches, strict=True) if images}


def _list_tasks(root: Element, subset: str) -> list[Element]:
    """Return the exported task or job, or the tasks of a project that belong to ``subset``."""
    project_tasks = root.iterfind('meta/project/tasks/task')
    return [
        *root.iterfind('meta/task'),
        *root.iterfind('meta/job'),
        *(task for task in project_tasks if (task.findtext('subset') or 'default') == subset),
    ]


def _list_frame_ranges(tasks: list[Element]) -> list[range]:
    """Return the frame numbers of each of ``tasks``, or nothing if unknown. A project numbers them consecutively."""
    frame_ranges, offset = [], 0
    for task in tasks:
        if not task.findtext('stop_frame'):
            return []
        start, stop = (int(parse_number(task.findtext(tag) or 0)) for tag in ('start_frame', 'stop_frame'))
        step_match = re.search(r'step\s*=\s*([1-9]\d{0,8})', task.findtext('frame_filter', ''))
        frames = range(offset + start, offset + stop + 1, int(step_match[1]) if step_match else 1)
        frame_ranges.append(frames)
        offset = frames.start + frames.step * len(frames)
    return frame_ranges


def _find_extra_frames(tasks: list[Element], numbers: set[int]) -> set[int]:
    """Return those of the ``numbers`` in the image names that are not frames of ``tasks``.

    Raises:
        LabelError: If the images are not numbered by frame.
    """
    frame_ranges = _list_frame_ranges(tasks)
    extra_numbers = {number for number in numbers if frame_ranges and not any(number in item for item in frame_ranges)}
    has_every_frame = len(numbers) == sum(map(len, frame_ranges))
    if any(task.findtext('mode') == 'annotation' for task in tasks):
        if extra_numbers or not has_every_frame or not numbers:
            raise LabelError(
                'has tracks on an image task. They refer to images by index, and the file does not state their order. '
                'Export the task as "CVAT for images".'
            )
    elif extra_numbers and (has_every_frame or min(numbers) == 1):
        frames = frame_ranges[0]
        raise LabelError(
            f'has the frames {frames.start} to {frames.stop - 1} in steps of {frames.step}, but the images are '
            f'numbered {min(numbers)} to {max(numbers)}. {_EXTRACTION_REMEDY}'
        )
    return extra_numbers


def _is_shape(element: Element) -> bool:
    if element.tag == 'skeleton':
        return any(map(_is_shape, element))
    return element.tag not in ('tag', 'attribute') and not parse_flag(element.get('outside'))


def _parse_part(element: Element, owner: Element) -> Part:
    """Parse the shape ``element``. ``owner`` has its label and group: the element itself, or its track."""
    label = parse_text(owner.get('label'))
    group = None if owner.get('group_id', '0') in ('', '0') else owner.get('group_id')
    ignored = any(
        attribute.get('name') in ('is_crowd', 'difficult') and parse_flag(attribute.text)
        for attribute in element.iterfind('attribute')
    )
    if element.tag == 'skeleton':
        keypoints = [
            keypoint
            for points in element.iterfind('points')
            for keypoint in _parse_keypoints(points, parse_text(points.get('label')))
        ]
        return Part(label, enclose_keypoints(keypoints), group, ignored, keypoints)
    keypoints = _parse_keypoints(element, label) if element.tag == 'points' and group else []
    return Part(label, _parse_shape(element), group, ignored, keypoints)


def _split_points(element: Element) -> list[list[str]]:
    return [point.split(',') for point in element.attrib['points'].strip('; ').split(';')]


def _parse_keypoints(element: Element, name: str) -> list[NamedKeypoint]:
    if parse_flag(element.get('outside')):
        return [(name, 0, 0, 0)]
    visibility = HIDDEN if parse_flag(element.get('occluded')) else VISIBLE
    return [(name, parse_number(x), parse_number(y), visibility) for x, y in _split_points(element)]


def _parse_shape(element: Element) -> Shape | None:
    values, angle_deg = element.attrib, element.get('rotation') or 0
    match element.tag:
        case 'box':
            return Shape.from_points((values['xtl'], values['xbr']), (values['ytl'], values['ybr'])).rotate_box(
                angle_deg
            )
        case 'polygon':
            xs, ys = zip(*_split_points(element), strict=True)
            return Shape.from_points(xs, ys, is_polygon=True)
        case 'ellipse':
            width, height = 2 * parse_number(values['rx']), 2 * parse_number(values['ry'])
            return Shape.from_center(values['cx'], values['cy'], width, height, angle_deg, is_ellipse=True)
        case 'mask':
            shape = Shape.from_xywh(values['left'], values['top'], values['width'], values['height'])
            return replace(shape, is_reduced=True)
        case 'cuboid':
            xs, ys = (tuple(values[key] for key in values if re.fullmatch(axis + r'[tb][lr]\d', key)) for axis in 'xy')
            return replace(Shape.from_points(xs, ys), is_reduced=True)
    return None
