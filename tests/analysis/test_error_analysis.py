import json
from pathlib import Path

import numpy as np
import pytest

from mmagri.analysis.error_analysis import analyze_errors, format_analysis_result
from mmagri.core.errors import ConfigError, DataError
from mmagri.io.images import write_image
from tests.evaluation.builders import GreenPredictor


@pytest.fixture
def data(tmp_path):
    """Three images with one plant, and one image with two."""
    rng = np.random.default_rng(0)
    for index, offsets in enumerate([[8], [32], [56], [8, 56]]):
        pixels = rng.integers(0, 90, (96, 96, 3), dtype=np.uint8)
        for left in offsets:
            pixels[32:64, left : left + 32] = 0, 200, 0
        write_image(tmp_path / 'field' / f'{index}.png', pixels)
        rows = [f'0 {(left + 16) / 96} 0.5 {1 / 3} {1 / 3}\n' for left in offsets]
        (tmp_path / 'field' / f'{index}.txt').write_text(''.join(rows))
    (tmp_path / 'field' / 'classes.txt').write_text('crop\nweed\n')
    return tmp_path / 'field'


def test_compares_two_models(data, tmp_path):
    models = [('full', GreenPredictor()), ('narrow', GreenPredictor(0.4))]
    result = analyze_errors(models, data=data, condition_images=4, out=tmp_path / 'out')
    full, narrow = result.models
    assert full.errors_by_image == {'3.png': {'merged': 1}}
    assert {key: count for key, count in narrow.errors.items() if count} == {'incomplete': 3, 'missed': 1}
    assert result.difference['mAP50'].mean == pytest.approx(narrow.mAP50 - full.mAP50)
    assert result.difference['mAP50'].mean < 0
    assert full.conditions['fog']['clear'].mAP50 == full.mAP50 > full.conditions['fog']['heavy'].mAP50
    assert 'B: narrow minus A: full' in format_analysis_result(result)
    assert json.loads((tmp_path / 'out' / 'analysis.json').read_text()) == result
    image_names = {path.stem for path in (tmp_path / 'out' / 'pictures').iterdir()}
    assert image_names == {'merged', 'incomplete', 'missed', 'conditions'}
    assert 'has no gradients' in Path(result.report).read_text('utf-8')


def test_score_overrides_threshold_and_optional_keys_are_absent(data, tmp_path):
    result = analyze_errors([('a', GreenPredictor())], data=data, score=0.95, out=tmp_path / 'out')
    (model,) = result.models
    assert (model.error_threshold, model.errors['missed']) == (0.95, 5)
    assert (model.score_threshold, model.recall) == (0.95, 0)
    assert list(model.errors_by_image) == ['3.png', '0.png', '1.png', '2.png']
    assert list(result) == ['data', 'split', 'images', 'leaked_images', 'tile_size', 'caveats', 'models', 'report']
    assert 'conditions' not in model


def test_rejects_nonempty_directory_and_unknown_class_before_writing(data, tmp_path):
    with pytest.raises(ConfigError, match='not empty'):
        analyze_errors([('a', GreenPredictor())], data=data, out=data)
    with pytest.raises(DataError, match="'crop'"):
        analyze_errors([('a', GreenPredictor(classes=('weed', 'beet')))], data=data, out=tmp_path / 'out')
    assert not (tmp_path / 'out').exists()


def test_warns_when_max_detections_is_below_box_count(data, tmp_path, capsys):
    analyze_errors([('a', GreenPredictor(max_detections=1))], data=data, out=tmp_path / 'out')
    assert 'An image has 2 boxes, but green keeps at most 1' in capsys.readouterr().err


def test_tiled_model_receives_full_resolution_images(tmp_path, capsys):
    """The two plants are in different tiles. A reduced decode would fit in one tile and give one merged box."""
    pixels = np.zeros((96, 384, 3), np.uint8)
    pixels[32:64, 16:48, 1] = pixels[32:64, 336:368, 1] = 200
    write_image(tmp_path / 'field' / 'a.jpg', pixels)
    (tmp_path / 'field' / 'a.txt').write_text(''.join(f'0 {x / 384} 0.5 {1 / 12} {1 / 3}\n' for x in (32, 352)))
    (tmp_path / 'field' / 'classes.txt').write_text('crop\nweed\n')
    models = [('whole', GreenPredictor()), ('tiled', GreenPredictor(tile_size=96, max_detections=1))]

    whole, tiled = analyze_errors(models, data=tmp_path / 'field', condition_images=1, out=tmp_path / 'out').models

    assert (whole.mAP50, whole.errors['merged']) == (0, 1)
    assert (tiled.mAP50, tiled.errors_by_image) == (1, {})
    assert tiled.conditions['fog']['clear'].mAP50 == tiled.conditions['noise']['light'].mAP50 == 1
    assert 'keeps at most' not in capsys.readouterr().err  # max_detections applies to each tile
