import json
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest

import mmagri
from mmagri.annotations.formats import PRELABEL_FORMATS
from mmagri.annotations.reader import read_dataset
from mmagri.core.errors import ConfigError, DataError
from mmagri.evaluation.held_out import build_data_source
from mmagri.labeling.selection import ImageSummary, rank_images
from tests.annotations.exports import write_export
from tests.annotations.queries import list_objects
from tests.labeling.conftest import CLASSES, ColorPredictor, render_field

OBJECTS = [(0, 10, 20, 50, 80), (1, 100, 90, 180, 130)]
EXPECTED = [(CLASSES[label], *box) for label, *box in OBJECTS]


@pytest.fixture
def images(tmp_path):
    files = {
        'may/a #1.png': render_field(1, [*OBJECTS, (0, 10, 150, 30, 170, 0.3)])[:160],
        'june/a #1.tif': render_field(2, OBJECTS[:1]),
        'soil.png': render_field(3),
    }
    return write_export(tmp_path / 'field', files)


def parse_cvat(directory):
    for image in ElementTree.parse(directory / 'annotations.xml').iterfind('image'):
        assert all(box.get('source') == 'auto' for box in image)
        boxes = [(box.get('label'), *(float(box.get(key)) for key in ('xtl', 'ytl', 'xbr', 'ybr'))) for box in image]
        yield directory / 'images' / image.get('name'), boxes


def parse_labelstudio(directory):
    control = ElementTree.parse(directory / 'label_config.xml').find('RectangleLabels')
    assert tuple(label.get('value') for label in control) == CLASSES
    for task in json.loads((directory / 'tasks.json').read_bytes()):
        (prediction,), boxes = task['predictions'], []
        assert 'annotations' not in task and prediction['model_version'] == 'model-labelled by color'
        for result in prediction['result']:
            assert (result['from_name'], result['to_name']) == (control.get('name'), control.get('toName'))
            value, scale = result['value'], np.array([result['original_width'], result['original_height']]) / 100
            corner = scale * (value['x'], value['y'])
            boxes.append((*value['rectanglelabels'], *corner, *corner + scale * (value['width'], value['height'])))
        yield directory / unquote(task['data']['image'].removeprefix('/data/local-files/?d=')), boxes


def parse_labelme(directory):
    for path in directory.glob('images/*.json'):
        document = json.loads(path.read_bytes())
        assert document['flags'] == {'model-labelled': True}
        boxes = [(shape['label'], *np.ravel(shape['points'])) for shape in document['shapes']]
        yield path.with_name(document['imagePath']), boxes


@pytest.mark.parametrize('parse', [parse_cvat, parse_labelstudio, parse_labelme])
def test_independent_reader_finds_the_boxes_and_their_images(predictor, images, tmp_path, parse):
    result = mmagri.prelabel(predictor, images, parse.__name__.removeprefix('parse_'), tmp_path / 'out')
    assert (result.images, result.boxes, result.failures) == (3, 3, [])
    items = sorted(parse(tmp_path / 'out'), key=lambda item: -len(item[1]))
    assert [[(name, *np.round(box, 1)) for name, *box in boxes] for _, boxes in items] == [EXPECTED, EXPECTED[:1], []]
    for (path, _), name in zip(items, ('may/a #1.png', 'june/a #1.tif', 'soil.png'), strict=True):
        np.testing.assert_array_equal(cv2.imread(path), cv2.imread(images / name))
    assert items[1][0].suffix == ('.png' if parse is parse_labelstudio else '.tif')  # a browser shows no TIFF


@pytest.mark.parametrize('to', [name for name in PRELABEL_FORMATS if name != 'labelstudio'])
def test_uncorrected_output_is_read_and_stays_marked_in_a_copy(predictor, images, tmp_path, to):
    mmagri.prelabel(predictor, images, to, tmp_path / 'out')
    mmagri.convert(tmp_path / 'out', 'coco', tmp_path / 'copy')
    for dataset in read_dataset(tmp_path / 'out'), read_dataset(tmp_path / 'copy'):
        assert list_objects(dataset) == [EXPECTED, EXPECTED[:1], []]
        assert all(image.is_model_labeled for image in dataset.images if len(image.labels))
        assert {problem.kind for problem in dataset.problems} == {'model_labelled'}


@pytest.mark.parametrize(
    ('to', 'pattern', 'old', 'new'),
    [('cvat', '*.xml', '"auto"', '"semi-auto"'), ('labelme', 'images/*.json', 'true', 'false')],
)
def test_correction_clears_the_mark(predictor, images, tmp_path, to, pattern, old, new):
    mmagri.prelabel(predictor, images, to, tmp_path / 'out')
    for path in (tmp_path / 'out').glob(pattern):
        path.write_text(path.read_text().replace(old, new))
    assert read_dataset(tmp_path / 'out').problems == ()


def test_label_studio_tasks_are_read_only_once_submitted(predictor, images, tmp_path):
    mmagri.prelabel(predictor, images, 'labelstudio', out := tmp_path / 'out')
    with pytest.raises(DataError, match='only the predictions of a model'):
        read_dataset(out)
    tasks = json.loads((out / 'tasks.json').read_bytes())
    (out / 'export.json').write_text(json.dumps([task | {'annotations': task['predictions']} for task in tasks]))
    dataset = read_dataset(out)
    assert (list_objects(dataset), dataset.problems) == ([EXPECTED, EXPECTED[:1], []], ())


def test_corrupt_image_is_reported_and_the_others_are_written(predictor, images, tmp_path):
    (images / 'corrupt.jpg').write_bytes(b'\xff\xd8')
    result = mmagri.prelabel(predictor, images, 'cvat', tmp_path / 'out', select=10)
    assert result.images == 3 and ['corrupt.jpg' in failure for failure in result.failures] == [True]


@pytest.mark.parametrize('options', [dict(select=0), dict(score=2), dict(to='via')])
def test_invalid_arguments_are_rejected_before_the_model_is_loaded(images, tmp_path, options):
    with pytest.raises(ConfigError, match=next(iter(options))):
        mmagri.prelabel('absent.pth', images, **dict(to='cvat', out=tmp_path / 'out') | options)


@pytest.mark.parametrize('keeps_dataset', [True, False])
def test_selection_omits_known_images_and_near_duplicates(tmp_path, keeps_dataset):
    train, val, new, other = (render_field(seed, [(0, 10 * seed, 20, 10 * seed + 30, 50)]) for seed in range(4))
    labels = dict.fromkeys(('train/a.txt', 'val/b.txt'), '0 0.1 0.2 0.1 0.2') | {'classes.txt': 'crop'}
    data = write_export(tmp_path / 'data', {'train/a.png': train, 'val/b.png': val} | labels)
    predictor = ColorPredictor(build_data_source(read_dataset(data)))
    files = {'train.png': train[::-1], 'new.png': new, 'new_zoomed.png': new[10:, 10:], 'other.png': other}
    if keeps_dataset:
        files |= {'val.png': val, 'near_val.png': val[:-15, :-15]}
    else:
        data.rename(tmp_path / 'moved')
    result = mmagri.prelabel(predictor, write_export(tmp_path / 'pool', files), 'cvat', tmp_path / 'out', select=5)
    assert sorted(Path(path).name[:3] for path in result.files) == ['new', 'oth']


def test_selection_starts_with_the_uncertain_image(predictor, tmp_path):
    scores = 0.95, 0.95, 0.5, 0.95, 0.95
    files = {f'{index}.png': render_field(index, [(0, 50, 50, 90, 90, score)]) for index, score in enumerate(scores)}
    result = mmagri.prelabel(predictor, write_export(tmp_path / 'pool', files), 'cvat', tmp_path / 'out', select=1)
    assert [Path(path).name for path in result.files] == ['2.png']


def build_summary(x, class_counts=(1, 0)):
    return ImageSummary(np.array([x, 0, 0], float), np.array(class_counts, float), 0.5)


def test_ranking_covers_each_unlabeled_cluster_before_repeating_one():
    summaries = [build_summary(10 * (index % 4)) for index in range(40)]
    ranking = list(rank_images(summaries, [build_summary(0)], np.array([50.0, 50])))
    assert sorted(index % 4 for index in ranking[:3]) == [1, 2, 3]
    assert sorted(ranking) == list(range(40))


@pytest.mark.parametrize(('box_counts', 'expected'), [((200, 3), 1), ((3, 200), 0)])
def test_ranking_prefers_the_rare_class(box_counts, expected):
    summaries = [build_summary(0, (2, 0)), build_summary(0, (0, 2))]
    assert next(rank_images(summaries, [], np.array(box_counts, float))) == expected
