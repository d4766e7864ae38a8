"""Create ML JSON, as LabelImg and Roboflow write it: boxes as center and size, in pixels."""

from typing import Any

from mmagri.annotations.parsing.documents import parse_text
from mmagri.annotations.parsing.file_index import FileIndex
from mmagri.annotations.parsing.records import ImageRecord, ParsedAnnotations
from mmagri.annotations.parsing.shapes import Shape


def read_annotations(file_index: FileIndex) -> ParsedAnnotations | None:
    """Read every JSON file in ``file_index`` that is a list of images with annotations."""
    documents = [
        (path, items)
        for path, items in file_index.json_documents
        if isinstance(items, list) and any(map(_is_image_item, items))
    ]
    if not documents:
        return None
    parsed, records = ParsedAnnotations(file_index, lists_background=any(len(items) > 1 for _, items in documents)), []
    for path, items in documents:
        with parsed.collect_errors(path):
            for item in items:
                name = parse_text(item.get('imagefilename') or item['image'])
                parsed.location = f'image {name!r}'
                reference = file_index.get_image_reference(path, name) if len(items) == 1 else name
                record = ImageRecord(reference, path, split=file_index.get_label_file_split(path))
                for annotation in item['annotation' if 'annotation' in item else 'annotations']:
                    box = annotation['coordinates']
                    record.add_object(
                        annotation.get('label'), Shape.from_center(box['x'], box['y'], box['width'], box['height'])
                    )
                records.append(record)
    parsed.add_records(records)
    return parsed


def _is_image_item(item: Any) -> bool:
    keys = item.keys() if isinstance(item, dict) else set()
    return bool(keys & {'image', 'imagefilename'} and keys & {'annotation', 'annotations'})
