"""Fuzz the label readers: for any file content, reading must return valid boxes or raise MmagriError.

Requires atheris. The arguments are libFuzzer's::

    python -m tests.annotations.fuzz -max_total_time=600

The first input byte selects a file of a sample export. The second selects whether the remaining bytes replace that file
or encode token mutations, which preserve its syntax and so exercise the code after the parser.
"""

import json
import logging
import re
import sys
import tempfile
from pathlib import Path, PurePosixPath

import atheris
import numpy as np

with atheris.instrument_imports(include=['mmagri.annotations']):
    from mmagri.annotations.formats import FORMATS, import_format
    from mmagri.annotations.reader import read_dataset_with_details

    for format_name in FORMATS:
        import_format(format_name)

from mmagri.core.errors import MmagriError
from mmagri.structures.boxes import box_area
from tests.annotations.exports import EXPORTS, IMAGE, build_coco, write_export
from tests.annotations.formats import test_conventions, test_cvat, test_geometry, test_labelstudio

_TOKEN = re.compile(rb'"[^"]*"|\[[^][{}]*\]|\{[^][{}]*\}|[\w.+-]+')
_EDGE_CASE_VALUES = (
    *(b'null', b'true', b'[]', b'{}', b'[[]]', b'[null]', b'{"a": 1}', b'""', b'"x"', b'', b'0', b'-1', b'0.5'),
    *(b'1e308', b'NaN', b'Infinity', b'9' * 400, b'"\\u0000"', b'"\\ud800"', b'"' + b'a' * 300 + b'"', b'"~nobody"'),
)
# The readers follow paths in dataset configs, and the fuzzer must stay inside its temporary directory.
_EXTERNAL_PATH = re.compile(rb'(^|[\s:=,"\'\[])[/\\~]|(\.\.[/\\]+){2}')


def _build_geometry_exports() -> dict[str, dict[str, object]]:
    """Return samples with the masks, groups, keypoints and frame ranges that ``EXPORTS`` lacks."""
    vertex = dict(x=20, y=80, isBezier=True, controlPoint1=dict(x=9, y=9), controlPoint2=dict(x=20, y=0))
    regions = [
        dict(rle=test_labelstudio.encode_brush(np.pad(np.ones((1, 40)), ((20, 79), (40, 120)))), brushlabels=['weed']),
        dict(vertices=[vertex, dict(x=40, y=30)], closed=True, vectorlabels=['weed']),
        dict(x=30, y=30, keypointlabels=['stem']),
    ]
    results = [test_labelstudio.SIZE | dict(parentID='r', value=region) for region in regions]
    objects = [
        dict(classTitle='weed', instance='x', bitmap=dict(origin=[38, 18], data=test_conventions.encode_bitmap())),
        dict(classTitle='pose', instance='x', nodes=dict(a=dict(loc=[40, 20]), b=dict(loc=[80, 80]))),
    ]
    template = dict(nodes=dict(a=dict(label='stem'), b=dict(label='tip')), edges=[dict(src='a', dst='b')])
    coco = json.loads(build_coco('b', keypoints=[60, 30, 2, 50, 70, 1], segmentation=[test_geometry.FLAT_TRIANGLE]))
    coco['categories'][1] |= dict(keypoints=['tip', 'stem'], skeleton=[[1, 2]])
    shapes = [
        dict(label='weed', group_id=0, shape_type='circle', points=[[40, 20], [50, 20]]),
        dict(label='stem', group_id=0, shape_type='point', points=[[60, 30]]),
    ]
    return {
        'brush': test_labelstudio.build_task_files(dict(result=[test_labelstudio.WEED, *results])),
        'bitmap': {
            'ds/img/a.jpg': IMAGE,
            'ds/ann/a.jpg.json': json.dumps(dict(size=dict(width=200, height=100), objects=objects)),
            'meta.json': json.dumps(dict(classes=[dict(title='pose', shape='graph', geometry_config=template)])),
        },
        'skeleton': test_cvat.build_image_task(
            f'<box label="weed" group_id="1" rotation="9" {test_cvat.LEFT_BOX}/>'
            '<skeleton label="weed" group_id="1"><points label="tip" points="80,20"/></skeleton>'
        ),
        'track': test_cvat.build_track_task(range(6), 4, start=2, stop=4, step=2),
        'circle': test_conventions.build_via3_files([9, 90, 50, 78, 74, 60, 20]),
        'keypoints': {'b.jpg': IMAGE, 'c.json': json.dumps(coco)},
        'converter': {'b.jpg': IMAGE, 'c.json': json.dumps(test_labelstudio.build_coco_export('b'))},
        'group': {'a.jpg': IMAGE, 'a.json': json.dumps(dict(shapes=shapes))},
        'pose': test_geometry.build_yolo_row_files(
            '1 .3 .5 .2 .6 .3 .3 2', 'kpt_shape: [1, 3]\nflip_idx: [0]\nkpt_names: {1: [tip]}'
        ),
    }


def _mutate_tokens(original: bytes, steps: bytes) -> bytes:
    for offset in range(0, min(len(steps), 12) - 2, 3):
        if tokens := list(_TOKEN.finditer(original)):
            token = tokens[int.from_bytes(steps[offset : offset + 2]) % len(tokens)]
            choices = (*_EDGE_CASE_VALUES, *(other[0] for other in tokens))
            original = original[: token.start()] + choices[steps[offset + 2] % len(choices)] + original[token.end() :]
    return original


def main() -> None:
    """Write the samples and a corpus to a temporary directory, and fuzz."""
    logging.disable()
    work_directory = Path(tempfile.mkdtemp(prefix='fuzz-labels-'))
    targets = []
    for name, files in (EXPORTS | _build_geometry_exports()).items():
        root = write_export(work_directory / name / 'nested' / 'set', files)
        targets += [(root, root / file) for file, content in files.items() if isinstance(content, str)]
    (corpus := work_directory / 'corpus').mkdir()
    for index, (_, path) in enumerate(targets):
        (corpus / f'{index}-replace').write_bytes(bytes([index, 0]) + path.read_bytes())
        (corpus / f'{index}-edits').write_bytes(bytes([index, 1, 0, 1, 0]))

    def read_input(data: bytes) -> None:
        if len(data) < 2:
            return
        root, path = targets[data[0] % len(targets)]
        original = path.read_bytes()
        content = _mutate_tokens(original, data[2:]) if data[1] % 2 else data[2:]
        if path.suffix in ('.yaml', '.data') and _EXTERNAL_PATH.search(content):
            return
        path.write_bytes(content)
        try:
            dataset, details = read_dataset_with_details(root)
            file_names = {image.name: PurePosixPath(image.name) for image in dataset.images}
            for format_name in ('coco', 'yolo'):
                list(import_format(format_name).generate_files(dataset, file_names, details.keypoint_schemas))
            for image in dataset.images:
                boxes = image.boxes_xyxy
                assert (box_area(boxes) > 0).all() and (boxes >= 0).all()
                assert (boxes <= (image.width, image.height) * 2).all()
        except MmagriError:
            pass
        finally:
            path.write_bytes(original)

    atheris.Setup([*sys.argv, '-timeout=10', str(corpus)], read_input)
    atheris.Fuzz()


if __name__ == '__main__':
    main()
