"""CSV with one row per box. Columns are matched by name or, without a header, follow RetinaNet's order."""

import re
from pathlib import Path

from mmagri.annotations.parsing.documents import LabelError, parse_flag, parse_image_size
from mmagri.annotations.parsing.file_index import FileIndex
from mmagri.annotations.parsing.paths import infer_split
from mmagri.annotations.parsing.records import DEFAULT_CLASS_NAME, ImageRecord, ParsedAnnotations
from mmagri.annotations.parsing.shapes import MAX_NORMALIZED_COORDINATE, Shape
from mmagri.annotations.parsing.tables import Table
from mmagri.io.images import is_image

# The accepted column names of each field, in order of priority.
_COLUMN_NAMES = {
    'image': 'imagepath filepath filename imagename imagefile imagefilename imgpath imgname file path image img photo '
    'imageid frame name id',
    'class': 'classname labelname categoryname label class category species labels classes type name object classid '
    'labelid categoryid',
    'x1': 'xmin x1 left minx xtl bboxxmin bboxleft',
    'y1': 'ymin y1 top miny ytl bboxymin bboxtop',
    'x2': 'xmax x2 right maxx xbr bboxxmax',
    'y2': 'ymax y2 bottom maxy ybr bboxymax',
    'cx': 'xcenter xcentre centerx centrex cx xc',
    'cy': 'ycenter ycentre centery centrey cy yc',
    'x': 'bboxx boxx x',
    'y': 'bboxy boxy y',
    'w': 'bboxwidth boxwidth bboxw w width',
    'h': 'bboxheight boxheight bboxh h height',
    'width': 'imagewidth imgwidth width',
    'height': 'imageheight imgheight height',
    'bbox': 'bbox',
    'boxes': 'boxesstring',
    'split': 'split subset set',
    'ignored': 'difficult iscrowd',
}
_BOX_LAYOUTS = (
    ('x1', 'y1', 'x2', 'y2'),
    ('cx', 'cy', 'w', 'h'),
    ('x', 'y', 'w', 'h'),
    ('x1', 'y1', 'w', 'h'),
    ('bbox',),
    ('boxes',),
)
_NON_CLASS_COLUMNS = ('', 'source', 'domain', 'score', 'confidence', 'id', 'index', 'unnamed0', 'area', 'geometry')


def read_annotations(file_index: FileIndex) -> ParsedAnnotations | None:
    """Read every table in ``file_index`` that has an image column and box coordinate columns."""
    parsed, has_box_table = ParsedAnnotations(file_index), False
    for path, table in file_index.tables.items():
        cells = table.first_row[1]
        # One invalid number is tolerated here, so that it is reported with its line.
        number_count = sum(bool(re.fullmatch(r'([-+\d.,]+([eE][-+]?\d+)?)?', cell)) for cell in cells[1:5])
        if len(cells) >= 5 and not any(cells[6:]) and is_image(Path(cells[0])) and number_count >= 3:
            header = ['image', 'xmin', 'ymin', 'xmax', 'ymax', 'class'][: len(cells)]
            table = Table((0, header), [table.first_row, *table.rows], table.delimiter)
        columns, box_fields = _match_columns(table.header)
        if box_fields:
            has_box_table = True
            with parsed.collect_errors(path):
                parsed.add_records(_parse_rows(parsed, path, table, columns, box_fields))
    return parsed if has_box_table else None


def _match_columns(header: list[str]) -> tuple[dict[str, int], tuple[str, ...]]:
    """Return the column index of each field, and the box fields. ``width`` is the image's unless the box needs it."""

    def find_column(key: str) -> int | None:
        indices = (header.index(name) for name in _COLUMN_NAMES[key].split() if name in header)
        return next((index for index in indices if index not in columns.values()), None)

    columns: dict[str, int] = {}
    box_fields = next((keys for keys in _BOX_LAYOUTS if all(find_column(key) is not None for key in keys)), ())
    for key in (*box_fields, 'image', 'class', 'width', 'height', 'split', 'ignored'):
        if (index := find_column(key)) is not None:
            columns[key] = index
    return columns, box_fields if 'image' in columns else ()


def _parse_rows(
    parsed: ParsedAnnotations, path: Path, table: Table, columns: dict[str, int], box_fields: tuple[str, ...]
) -> list[ImageRecord]:
    header = table.header
    if duplicates := [header[index] for index in columns.values() if header.count(header[index]) > 1]:
        raise LabelError(f'has two columns named {duplicates[0]!r}. Remove or rename one.')
    if 'class' not in columns:
        unused = [
            name
            for index, name in enumerate(header)
            if index not in columns.values() and name not in _NON_CLASS_COLUMNS
        ]
        if unused:
            raise LabelError(f"has no column named 'class' or 'label'. Rename the class column, one of {unused}.")
        parsed.add_problem('no_names', path, f'has no class column, so every class is {DEFAULT_CLASS_NAME!r}.')
    records: dict[tuple[str, str | None], ImageRecord] = {}
    file_split = parsed.file_index.get_label_file_split(path)
    for line_number, cells in table.rows:
        parsed.location = f'line {line_number}'
        if any(cells[len(header) :]):
            raise LabelError(f'has {len(cells)} cells for {len(header)} columns. Quote cells that contain a comma.')
        row = {key: cells[index] if index < len(cells) else '' for key, index in columns.items()}
        if not row['image']:
            raise LabelError('has no image name. Every row needs one.')
        if table.delimiter != ',':
            row |= {key: _replace_decimal_comma(row[key]) for key in row.keys() & {*box_fields, 'width', 'height'}}
        split = infer_split(row.get('split', '')) or file_split
        record = records.setdefault((row['image'], split), ImageRecord(row['image'], path, split=split))
        size = parse_image_size(row.get('width'), row.get('height'))
        if size and record.size and size != record.size:
            raise LabelError(f'{row["image"]!r} has the size {size}, but {record.size} in an earlier row. Correct one.')
        record.size = size or record.size
        for shape in _parse_shapes(box_fields, [row[key] for key in box_fields]):
            record.add_object(row.get('class', DEFAULT_CLASS_NAME), shape, parse_flag(row.get('ignored')))
    if all(max(box) <= MAX_NORMALIZED_COORDINATE for record in records.values() for box in record.boxes_xyxy):
        for record in records.values():
            record.is_normalized = True
    return list(records.values())


def _replace_decimal_comma(cell: str) -> str:
    """Convert a decimal comma to a point. ``1,234`` is ambiguous, so it is unchanged and fails to parse later."""
    return cell if re.fullmatch(r'[1-9]\d{0,2},\d{3}', cell) else re.sub(r'^(-?\d+),(\d+)$', r'\1.\2', cell)


def _parse_shapes(box_fields: tuple[str, ...], cells: list[str]) -> list[Shape]:
    if not any(cells) or cells == ['no_box']:
        return []
    if box_fields == ('boxes',):  # Global Wheat Head Detection 2021
        return [Shape.from_points(box[::2], box[1::2]) for box in map(str.split, cells[0].strip(';').split(';'))]
    x, y, width_or_x2, height_or_y2 = re.split(r'[,\s]+', cells[0].strip('[]() ')) if box_fields == ('bbox',) else cells
    if box_fields[-1] == 'y2':
        return [Shape.from_points((x, width_or_x2), (y, height_or_y2))]
    create_shape = Shape.from_center if box_fields[0] == 'cx' else Shape.from_xywh
    return [create_shape(x, y, width_or_x2, height_or_y2)]
