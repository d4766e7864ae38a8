from collections import Counter

import pytest

from mmagri.annotations.preparation import prepare_for_scoring
from mmagri.annotations.reader import read_dataset
from mmagri.core.errors import ConfigError, DataError
from tests.annotations.exports import (
    EXPECTED_OBJECTS,
    EXPORTS,
    FLAT_YOLO,
    IMAGE,
    build_images,
    build_labelme,
    build_voc,
)
from tests.annotations.queries import list_objects, list_problems

EXPECTED_WARNINGS = {'yolo-roboflow-split': ['no_side'], 'via-project': ['class_attribute']}

VOC = {'a.xml': build_voc('a'), 'b.xml': build_voc('b')}


@pytest.mark.parametrize('name', EXPORTS)
def test_detects_and_reads_each_export(create_dataset, name):
    dataset = read_dataset(create_dataset(EXPORTS[name]))
    assert (dataset.format, list_objects(dataset), sorted(dataset.classes)) == (
        name.split('-')[0],
        EXPECTED_OBJECTS,
        ['crop', 'weed'],
    )
    splits = {len(image.labels): image.split for image in dataset.images}
    assert splits == ({2: 'train', 1: 'val'} if name.endswith('split') else {2: None, 1: None})
    assert [problem.kind for problem in dataset.problems] == EXPECTED_WARNINGS.get(name, [])


@pytest.mark.parametrize('name', EXPORTS)
def test_ignores_bom_crlf_and_os_metadata_files(create_dataset, name):
    files = {
        file: '\ufeff' + content.lstrip('\ufeff').replace('\r', '').replace('\n', '\r\n')
        if isinstance(content, str)
        else content
        for file, content in EXPORTS[name].items()
    }
    for file in EXPORTS[name]:
        directory, slash, base = file.rpartition('/')
        files |= dict.fromkeys(
            [f'{directory}{slash}._{base}', f'__MACOSX/{file}', f'{directory}{slash}Thumbs.db'], b'\0\xff'
        )
    dataset = read_dataset(create_dataset({f'my field [2024]/é/{file}': content for file, content in files.items()}))
    assert list_objects(dataset) == EXPECTED_OBJECTS
    assert [problem.kind for problem in dataset.problems] == EXPECTED_WARNINGS.get(name, [])


@pytest.mark.parametrize(
    ('name', 'subpath', 'expected'),
    [
        ('coco-2017-split', 'annotations/instances_val2017.json', EXPECTED_OBJECTS[1:]),
        ('coco-2017-split', 'annotations', EXPECTED_OBJECTS),
        ('coco-roboflow-split', 'train/_annotations.coco.json', EXPECTED_OBJECTS[:1]),
        ('via-cottonweed', 'annotation_VGG_json', EXPECTED_OBJECTS),
        ('voc-cvat', 'Annotations', EXPECTED_OBJECTS),
        ('yolo-darknet-split', 'obj.data', EXPECTED_OBJECTS),
        ('yolo-names_only_yaml-split', 'data.yaml', EXPECTED_OBJECTS),
        ('yolo-labelstudio', 'labels', EXPECTED_OBJECTS),
        ('yolo-roboflow-split', 'valid', EXPECTED_OBJECTS[1:]),
        ('yolo-ultralytics-split', 'labels/val', EXPECTED_OBJECTS[1:]),
    ],
)
def test_subpath_of_export_resolves_images_and_class_names(create_dataset, name, subpath, expected):
    dataset = read_dataset(create_dataset(EXPORTS[name]) / subpath)
    assert list_objects(dataset) == expected and not dataset.problems


@pytest.mark.parametrize(
    ('name', 'splits', 'classes'),
    [
        ('roboflow_yolo', {'train': (6, 42), 'val': (3, 23), 'test': (2, 16)}, {'sorghum_plant': 81}),
        ('roboflow_coco', {'train': (6, 42), 'val': (3, 23), 'test': (2, 16)}, {'sorghum_plant': 81}),
        ('roboflow_obb', {'train': (7, 21), 'val': (2, 2), 'test': (2, 2)}, {'crop': 20, 'weed': 5}),
        ('coco_large_photos', {'all': (4, 53)}, {'Crop': 53}),
        ('voc_labelimg', {'all': (2, 4)}, {'Ryegrass': 2, 'Turnip': 2}),
        ('voc_geotiff', {'all': (1, 61)}, {'Tree': 61}),
        ('csv_geotiff', {'all': (1, 61)}, {'Tree': 61}),
        ('via_rice', {'train': (5, 51), 'val': (3, 12)}, {'brown_spot': 50, 'bacteria': 8, 'leaf_smut': 5}),
        ('labelme', {'all': (2, 9)}, {'rectangle': 2, 'circle': 1, 'polygon': 1, 'octagon': 1, 'shelf': 1}),
    ],
)
def test_real_exports_have_expected_counts(real_data, name, splits, classes):
    dataset = prepare_for_scoring(real_data / 'formats' / name)
    for split, expected in splits.items():
        assert (
            len(dataset.get_split(split)),
            sum(len(image.labels) for image in dataset.get_split(split)),
        ) == expected
    counts = Counter(dataset.classes[label] for image in dataset.images for label in image.labels)
    assert classes.items() <= counts.items() and set(dataset.classes) == set(counts)


@pytest.mark.parametrize(
    ('first_name', 'second_name'), [('roboflow_yolo', 'roboflow_coco'), ('voc_geotiff', 'csv_geotiff')]
)
def test_real_exports_of_same_dataset_have_equal_boxes(real_data, first_name, second_name):
    for first, second in zip(
        *(read_dataset(real_data / 'formats' / name).images for name in (first_name, second_name)), strict=True
    ):
        assert first.boxes_xyxy == pytest.approx(second.boxes_xyxy, abs=1)


@pytest.mark.parametrize(
    ('name', 'cause'),
    [('cvat_no_images', '100 images with 273 boxes, but none'), ('coco_concatenated', r'(?s)\(3\).*DSC_7149.*swapped')],
)
def test_invalid_real_exports_report_the_cause(real_data, name, cause):
    with pytest.raises(DataError, match=cause):
        prepare_for_scoring(real_data / 'formats' / name)


def test_consistent_formats_need_no_format_argument(create_dataset):
    assert list_objects(read_dataset(create_dataset(FLAT_YOLO | VOC))) == EXPECTED_OBJECTS
    assert list_objects(read_dataset(create_dataset(FLAT_YOLO | VOC | {'classes.txt': ''}))) == EXPECTED_OBJECTS


@pytest.mark.parametrize('change', [{'classes.txt': 'weed\ncrop'}, {'b.txt': ''}, {'b.txt': '1 .3 .5 .3 .6'}])
def test_conflicting_formats_require_format_argument(create_dataset, change):
    root = create_dataset(FLAT_YOLO | VOC | change)
    with pytest.raises(DataError, match='--format voc or --format yolo'):
        read_dataset(root)
    assert list_objects(read_dataset(root, 'voc')) == EXPECTED_OBJECTS != list_objects(read_dataset(root, 'yolo'))


@pytest.mark.parametrize('name', [name for name in EXPORTS if name != 'labelme-embedded'])
def test_reports_export_without_images(create_dataset, name):
    with pytest.raises(DataError, match=r'none of the images was found|no frame images were found'):
        prepare_for_scoring(
            create_dataset({file: content for file, content in EXPORTS[name].items() if content is not IMAGE})
        )


def test_corrupt_label_file_is_fatal_but_unrelated_file_is_not(create_dataset):
    files = build_images() | {'a.json': build_labelme('a'), 'b.json': build_labelme('b'), 'a.jpg.aux.xml': '<cut'}
    assert list_problems(prepare_for_scoring(create_dataset(files))) == [('unread_file', 'a.jpg.aux.xml')]
    with pytest.raises(DataError, match=r'b\.json: is not valid JSON .*line 1'):
        prepare_for_scoring(create_dataset(files | {'b.json': build_labelme('b')[:-9]}))


@pytest.mark.parametrize(
    ('files', 'cause'), [(build_images(), 'no labels, only 2 images'), ({'set.zip': b'PK'}, 'Unpack')]
)
def test_error_describes_directory_without_labels(create_dataset, files, cause):
    with pytest.raises(DataError, match=cause):
        read_dataset(create_dataset(files))


def test_misspelled_path_or_format_suggests_closest_name(create_dataset):
    root = create_dataset(FLAT_YOLO)
    with pytest.raises(DataError, match="did you mean 'set'"):
        read_dataset(root.with_name('sett'))
    with pytest.raises(ConfigError, match="did you mean 'yolo'"):
        read_dataset(root, 'yollo')
