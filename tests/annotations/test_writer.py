import tempfile
import unicodedata
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mmagri
from mmagri.annotations.formats import FORMATS, WRITABLE_FORMATS
from mmagri.annotations.reader import read_dataset
from mmagri.annotations.writer import write_dataset
from mmagri.structures.classes import normalize_class_name
from mmagri.structures.dataset import AnnotatedImage, Dataset
from mmagri.structures.instances import Instances
from tests.annotations.exports import (
    EXPECTED_OBJECTS,
    build_images,
    build_voc,
    render_soil,
    write_export,
)
from tests.annotations.queries import list_objects

NAMES = st.one_of(
    st.sampled_from(['<b>', '=1+1', 'no', '007', 'a: b', 'sugar beet', 'R&D', '# 1', '0 weed']),
    st.text(st.characters(categories=['L', 'N', 'P', 'S']), min_size=1, max_size=6).map(
        partial(unicodedata.normalize, 'NFC')
    ),
)

OBJECTS = st.lists(
    st.tuples(
        st.integers(0, 1), st.floats(0, 150), st.floats(0, 50), st.floats(2, 50), st.floats(2, 50), st.booleans()
    ),
    max_size=4,
    unique_by=lambda row: round(row[1]),
)


@pytest.mark.parametrize('to', WRITABLE_FORMATS)
def test_images_with_same_stem_get_unique_names(create_dataset, tmp_path, to):
    files = build_images('may/1.jpg', 'june/1.png') | {'may/1.xml': build_voc('a'), 'june/1.xml': build_voc('b')}
    mmagri.convert(create_dataset(files), to, tmp_path)
    assert list_objects(read_dataset(tmp_path)) == EXPECTED_OBJECTS


@pytest.mark.parametrize('to', WRITABLE_FORMATS)
@given(
    st.lists(NAMES, min_size=2, max_size=2, unique_by=normalize_class_name),
    st.lists(OBJECTS, min_size=3, max_size=3),
    st.booleans(),
)
def test_boxes_round_trip_in_every_format(to, classes, contents, has_split):
    with tempfile.TemporaryDirectory() as directory:
        image_path = write_export(Path(directory), {'a.jpg': render_soil(0)}) / 'a.jpg'
        images = []
        for name, split, rows in zip(
            ('<b> é.jpg', '=1+1.v2.jpg', 'c 1.jpg'), ('test', 'train', 'val'), contents, strict=True
        ):
            table = np.array([(0, 199, 1, 1, 9, False), *rows], np.float32)
            boxes = np.hstack([table[:, 1:3], table[:, 1:3] + table[:, 3:5]])
            ignored = (table[:, 5] > 0) & ('ignored' in FORMATS[to].written_fields)
            images.append(
                AnnotatedImage(
                    image_path,
                    name,
                    200,
                    100,
                    Instances(boxes, table[:, 0].astype(int), ignored),
                    split if has_split else None,
                )
            )
        write_dataset(Dataset('', '', tuple(classes), tuple(images)), to, Path(directory, 'out'))
        restored = read_dataset(Path(directory, 'out'))
    assert restored.format == to and not restored.problems
    for before, after in zip(images, restored.images, strict=True):
        assert (after.path.name, after.split, after.ignored.tolist()) == (
            before.name,
            before.split or ('train' if to == 'yolo' else None),
            before.ignored.tolist(),
        )
        assert [restored.classes[i] for i in after.labels] == [classes[i] for i in before.labels]
        assert after.boxes_xyxy == pytest.approx(before.boxes_xyxy, abs=0.01)
