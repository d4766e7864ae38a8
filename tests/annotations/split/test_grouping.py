from pathlib import Path
from types import SimpleNamespace

import pytest

from mmagri.annotations.split.grouping import read_groups
from mmagri.core.errors import DataError

NAMES = 'images/001.jpg', 'images/002.jpg', 'images/003.jpg'


@pytest.fixture
def parse_groups(tmp_path):
    def parse_text(text, names=NAMES):
        (tmp_path / 'groups.csv').write_text(text, 'utf-8', newline='')
        return read_groups([SimpleNamespace(name=name, path=Path(name)) for name in names], tmp_path / 'groups.csv')

    return parse_text


@pytest.mark.parametrize(
    'text',
    [
        '001.jpg,7\n002.jpg,7\n003.jpg,8',
        '\ufeffPlots of 2024;;\r\n\r\nGroup;Image;\r\n7;001.JPG;\r\n;;\r\n7;002.JPG\r\n8;003.JPG;\r\n',
        'image,group\n1,07\n2,7.0\n3,8\n',
        ',file,group\n3,001.jpg,7\n2,002.jpg,7\n1,003.jpg,8\n',
        'image,field,group,notes\n001,a,7\n002,b,7,wet\n003,b,8\n',
        'image\tplot\nC:\\data\\images\\001.jpg\t7\n./002.png\t7\n003.jpg\t8\ndeleted.jpg\t9\n',
    ],
)
def test_spreadsheet_variants_give_the_same_groups(parse_groups, text):
    assert parse_groups(text) == dict(zip(NAMES, '778', strict=True))


def test_most_specific_name_selects_the_image(parse_groups):
    names = 'a/1.jpg', 'b/1.jpg', 'b/1.png', 'b/01.jpg'
    text = 'C:/data/a/1.jpg,w\nC:/data/b/1.jpg,x\nb/1.png,y\n01.jpg,z\n'
    assert parse_groups(text, names) == dict(zip(names, 'wxyz', strict=True))


@pytest.mark.parametrize(
    ('text', 'message'),
    [
        ('', 'needs an image column'),
        ('image,group\n001.jpg,a\n002.jpg,\n003.jpg,b\n', 'no group for images/002.jpg on line 3'),
        ('image,group\n001.jpg,a\n0O2.jpg,a\n003.jpg,b\n', "'0O2.jpg' on line 3 matches no image"),
        ('image,group\n001.jpg,a\n001.jpg,b\n', "both 'a' and 'b'"),
    ],
)
def test_ambiguous_file_is_rejected(parse_groups, text, message):
    with pytest.raises(DataError, match=message):
        parse_groups(text)
