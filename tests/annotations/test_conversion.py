import io
import json

import pytest
import yaml
from PIL import Image
from pycocotools.coco import COCO

import mmagri
from mmagri.annotations.reader import read_dataset
from mmagri.cli import main
from mmagri.core.errors import ConfigError, DataError
from tests.annotations.exports import YOLO_TREE, build_yolo_files


def stat_tree(root):
    return {path: (path.stat().st_mtime_ns, path.stat().st_ctime_ns) for path in (root, *root.rglob('*'))}


def run_command(capsys, *arguments):
    status = main([*map(str, arguments), '--json'])
    return status, json.loads(capsys.readouterr().out)


def encode_dated_jpeg(image, day):
    exif, buffer = Image.Exif(), io.BytesIO()
    exif.get_ifd(0x8769)[0x9003] = f'2024:05:0{day + 1} 12:00:00'
    Image.fromarray(image).save(buffer, 'jpeg', exif=exif)
    return buffer.getvalue()


def test_commands_do_not_modify_source(create_dataset, tmp_path, monkeypatch):
    root = create_dataset(build_yolo_files(5))
    monkeypatch.chdir(root)
    before = stat_tree(root)
    mmagri.check('.')
    mmagri.split('.', tmp_path / 'split')
    mmagri.convert('.', 'voc', tmp_path / 'voc', link=True)
    for out, cause in (('copy', 'inside'), (tmp_path / 'voc', 'not empty')):
        with pytest.raises(ConfigError, match=cause):
            mmagri.convert('.', 'coco', out)
    assert stat_tree(root) == before and (tmp_path / 'voc/JPEGImages/0.jpg').is_symlink()


def test_split_writes_three_balanced_splits(create_dataset, capsys, tmp_path):
    status, result = run_command(
        capsys, 'split', create_dataset(build_yolo_files(20)), '--out', tmp_path, '--test', 0.2
    )
    assert status == 0 and result['splits'] == mmagri.check(tmp_path)['splits']
    assert [list(counts['per_class'].values()) for counts in result['splits'].values()] == [[9, 3], [3, 1], [3, 1]]


@pytest.mark.parametrize('method', ['folder', 'date in the name', 'date in EXIF', 'file'])
def test_split_keeps_groups_together(create_dataset, tmp_path, method):
    files = {}
    for group in range(5):
        directory = {'folder': f'plot{group}', 'date in the name': f'2024050{group + 1}_phone'}.get(method, 'images')
        for name, content in build_yolo_files(4, directory, start=4 * group).items():
            files[name] = (
                encode_dated_jpeg(content, group) if method == 'date in EXIF' and name.endswith('.jpg') else content
            )
    groups = tmp_path / 'groups.csv'
    groups.write_text('Plot;Photo\n' + ''.join(f'P{i // 4};{i}.JPG\n' for i in range(20)))
    mmagri.split(
        create_dataset(files),
        tmp_path / 'out',
        **({'groups': groups} if method == 'file' else {'by': method.split()[0]}),
    )
    val_groups = [int(image.path.stem) // 4 for image in read_dataset(tmp_path / 'out').get_split('val')]
    assert len(val_groups) == 4 and len(set(val_groups)) == 1


@pytest.mark.parametrize(
    ('options', 'cause'),
    [({'by': 'date'}, 'have no date'), ({'by': 'folder'}, 'in separate groups'), ({'val': 20}, 'less than 1')],
)
def test_failed_split_writes_nothing(create_dataset, tmp_path, options, cause):
    with pytest.raises((DataError, ConfigError), match=cause):
        mmagri.split(create_dataset(build_yolo_files(5)), tmp_path / 'out', **options)
    assert not list(tmp_path.iterdir())


def test_coco_output_loads_in_pycocotools(create_dataset, capsys, tmp_path):
    assert run_command(capsys, 'convert', create_dataset(YOLO_TREE), '--to', 'COCO', '--out', tmp_path)[0] == 0
    coco = COCO(tmp_path / 'annotations/instances_val.json')
    (annotation,) = coco.anns.values()
    assert annotation['id'] > 0 and (annotation['bbox'], annotation['area']) == ([40, 20, 40, 60], 2400)
    assert coco.cats[annotation['category_id']]['name'] == 'weed'
    assert (tmp_path / 'images/val' / coco.imgs[annotation['image_id']]['file_name']).is_file()


def test_numeric_group_column_is_not_the_image_column(create_dataset, tmp_path):
    groups = tmp_path / 'groups.csv'
    groups.write_text('plot,photo\n' + ''.join(f'{i // 2},{i}.jpg\n' for i in range(10)))
    mmagri.split(create_dataset(build_yolo_files(10)), tmp_path / 'out', groups=groups)
    first, second = (int(image.path.stem) for image in read_dataset(tmp_path / 'out').get_split('val'))
    assert first // 2 == second // 2


@pytest.mark.parametrize(('image_count', 'expected'), [(10, {'train': 8, 'val': 2}), (1, {'train': 1, 'val': 0})])
def test_yolo_output_has_disjoint_train_and_val(create_dataset, tmp_path, image_count, expected):
    mmagri.convert(create_dataset(build_yolo_files(image_count)), 'yolo', tmp_path)
    config = yaml.safe_load((tmp_path / 'data.yaml').read_text())
    assert {
        split: sum(path.suffix == '.jpg' for path in (tmp_path / config[split]).iterdir()) for split in expected
    } == expected
