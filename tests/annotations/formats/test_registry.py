import re
import sys
from pathlib import Path

import pytest

from mmagri.annotations import formats
from mmagri.annotations.reader import read_dataset
from mmagri.annotations.writer import write_dataset
from tests.annotations.exports import EXPECTED_OBJECTS, EXPORTS, YOLO_TREE
from tests.annotations.queries import list_objects


@pytest.mark.parametrize('name', formats.READABLE_FORMATS)
def test_registration_matches_module_and_has_sample_export(name):
    assert hasattr(formats.import_format(name), 'generate_files') == (name in formats.WRITABLE_FORMATS)
    assert any(export.startswith(f'{name}-') for export in EXPORTS)


def test_documented_format_needs_only_its_module_and_registration(create_dataset, tmp_path, monkeypatch):
    manual = (Path(__file__).parents[3] / 'docs/data.md').read_text()
    (tmp_path / 'boxlist.py').write_text(re.findall(r'```python\n(.*?)```', manual, re.S)[-1])
    monkeypatch.setattr(formats, '__path__', [*formats.__path__, str(tmp_path)])
    monkeypatch.setitem(formats.FORMATS, 'boxlist', formats.LabelFormat(writable=True))
    write_dataset(read_dataset(create_dataset(YOLO_TREE)), 'boxlist', tmp_path / 'out')
    dataset = read_dataset(tmp_path / 'out')
    del sys.modules[f'{formats.__name__}.boxlist']
    assert (dataset.format, dataset.splits, dataset.problems) == ('boxlist', ('train', 'val'), ())
    assert list_objects(dataset) == EXPECTED_OBJECTS
