"""Files that release 0.2 wrote still open, resume and score as they did. Never regenerate the fixtures.

``release_0_2/write_fixtures.py`` wrote them, and recorded that release's results in ``expected.json`` and
``configs.json.xz``. Apart from the error class, undocumented modules are imported only under "Internal API".
"""

import ast
import csv
import importlib
import json
import lzma
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

import mmagri
from mmagri.core.errors import TrainingError

FIXTURES = Path(__file__).with_name('release_0_2')
EXPECTED = json.loads((FIXTURES / 'expected.json').read_bytes())
SHIPPED = json.loads(lzma.decompress((FIXTURES / 'configs.json.xz').read_bytes()))
# The config and the data of each interrupted run, relative to the fixture directory.
RESUME_ARGUMENTS = {
    'interrupted_muon': ('inputs/narrow_sprout.py', 'generated:train=16,val=4,test=0'),
    'interrupted_sgd': ('inputs/narrow_yolov8.py', 'dataset'),
}

# Absolute tolerances for stored weights, which differ between machines by rounding errors alone.
BOX_TOLERANCE_PX = 0.05
SCORE_TOLERANCE = 5e-4
METRIC_TOLERANCE = 5e-3
# Tolerances after the remaining epochs of a run. That release's Muon computed in bfloat16 or float32, by the CPU.
RESUMED_MAP_TOLERANCE = 0.03
RESUMED_LOSS_RELATIVE_TOLERANCE = 0.03
# The error of the EMA weights, as a fraction of their change during the remaining epochs.
RESUMED_EMA_RELATIVE_TOLERANCE = 0.25


# Internal API. Update these functions when modules move; the tests below must not need to change.


def load_settings(config_name):
    """Return the settings of a shipped config, as a resume compares them with ``run.json``."""
    from mmagri.config.loader import load_config

    return load_config(config_name).replace_values(plan=None).to_dict()  # a resume takes planned values from the run


def compute_settings_digest(config_name, profile):
    """Return the digest by which a study identifies a shipped config's settings."""
    from mmagri.studies import planner, run_store

    settings = planner.load_profile_config(config_name, profile, {})
    return run_store.compute_settings_digest(settings.replace_values(plan=None))


def expand_model_cfg(config_name, classes, box_sizes, densest):
    """Return the ``mmagri.model`` of a checkpoint, for a shipped config and a dataset with these statistics."""
    from mmagri.checkpoint.allow_list import sanitize_model_cfg
    from mmagri.config.loader import load_config
    from mmagri.config.model_expansion import expand_model
    from mmagri.config.statistics import DatasetStatistics

    statistics = DatasetStatistics(tuple(classes), box_sizes=np.array(box_sizes), max_box_count=densest)
    return sanitize_model_cfg(expand_model(load_config(config_name), statistics))


def build_stored_model(model_cfg):
    """Build the ``mmagri.model`` of a checkpoint, including the allow-list check."""
    from mmagri.checkpoint.allow_list import sanitize_model_cfg
    from mmagri.checkpoint.builder import build_model_from_cfg

    return build_model_from_cfg(sanitize_model_cfg(model_cfg))


# Helpers


def read_json(path):
    return json.loads(Path(path).read_bytes())


def read_csv(path):
    return list(csv.DictReader(Path(path).read_text('utf-8').splitlines()))


def read_checkpoint(path):
    return torch.load(path, weights_only=True)


def read_study_runs(output_directory):
    return {row['name']: row['runs'] for row in read_json(Path(output_directory, 'results.json'))['rows']}


def get_modification_times(directory):
    return {path: path.stat().st_mtime_ns for path in Path(directory).rglob('*.pth')}


def flatten_dict(tree, prefix=''):
    """Return the leaves of nested dicts by dotted key, so that a failed comparison names the key."""
    leaves = {}
    for key, value in tree.items():
        leaves |= flatten_dict(value, f'{prefix}{key}.') if isinstance(value, dict) and value else {prefix + key: value}
    return leaves


def assert_scores_match(result, expected_scores, tolerance):
    if 'threshold_source' in result:  # release 0.2.0 selected the threshold of precision and recall on the scored split
        expected_scores = {key: value for key, value in expected_scores.items() if key not in ('precision', 'recall')}
    assert {key: result[key] for key in expected_scores} == pytest.approx(expected_scores, abs=tolerance)


@pytest.fixture
def fixture_copy(tmp_path, monkeypatch):
    """Copy the fixtures, and make the copy the current directory."""
    directory = shutil.copytree(FIXTURES, tmp_path / 'fixtures')
    monkeypatch.chdir(directory)
    return directory


@pytest.fixture
def first_step_state():
    """A list that receives each parameter with its optimizer state, as they are before the first step."""
    snapshots = []

    def record_state(optimizer, args, kwargs):
        if not snapshots:
            snapshots.extend(
                (parameter.detach().cpu().clone(), {key: value.cpu().clone() for key, value in state.items()})
                for parameter, state in optimizer.state.items()
            )

    with register_optimizer_step_pre_hook(record_state):
        yield snapshots


# Checkpoints and exports


@pytest.mark.parametrize('path', EXPECTED['models'])
def test_model_reproduces_recorded_metadata_and_detections(path, fixture_copy):
    expected = EXPECTED['models'][path]
    model = mmagri.load_model(path)
    assert list(model.info.classes) == expected['info']['classes']
    assert list(model.info.input_size) == expected['info']['input_size']
    assert model.info.score_threshold == expected['info']['score_threshold']

    detections = model('dataset/images/00.jpg', expected['min_score'])
    assert detections.names == expected['detections']['names'] != []
    np.testing.assert_allclose(detections.boxes_xyxy, expected['detections']['boxes_xyxy'], atol=BOX_TOLERANCE_PX)
    np.testing.assert_allclose(detections.scores, expected['detections']['scores'], atol=SCORE_TOLERANCE)


@pytest.mark.parametrize('path', EXPECTED['models'])
def test_model_reproduces_recorded_scores_on_its_stored_split(path, fixture_copy):
    # The dataset directory has moved since training. A synthetic dataset is found by the name in the model.
    data = 'dataset' if path.startswith('interrupted_sgd') else None
    result = mmagri.test(path, data)
    assert_scores_match(result, EXPECTED['models'][path]['scores'], METRIC_TOLERANCE)
    assert result['mAP50'] > 0.3


# Work dirs


def test_stored_predictions_reproduce_stored_results(fixture_copy):
    stored_result = read_json('finished/results.json')
    result = mmagri.test(predictions='finished/predictions.json', data=read_json('finished/settings.json')['data'])
    assert_scores_match(result, {key: stored_result[key] for key in ('mAP50', 'mAP50_95')}, METRIC_TOLERANCE)


def test_resuming_finished_run_keeps_its_weights_and_history(fixture_copy):
    result = mmagri.train('finished/settings.json', work_dir='finished', resume=True)
    assert_scores_match(result, EXPECTED['models']['finished']['scores'], METRIC_TOLERANCE)
    assert read_json('finished/history.json') == read_json(FIXTURES / 'finished/history.json')
    stored_weights = read_checkpoint(FIXTURES / 'finished/model.pth')['state_dict']
    torch.testing.assert_close(read_checkpoint('finished/model.pth')['state_dict'], stored_weights, rtol=0, atol=0)


@pytest.mark.parametrize('work_dir', RESUME_ARGUMENTS)
def test_interrupted_run_resumes_from_stored_state(work_dir, fixture_copy, first_step_state):
    expected = EXPECTED['resumed'][work_dir]
    checkpoint = read_checkpoint(f'{work_dir}/last.pth')
    training_state = checkpoint['mmagri']['training']

    result = mmagri.train(*RESUME_ARGUMENTS[work_dir], work_dir=work_dir, resume=True)

    assert len(first_step_state) == len(training_state['optimizer']['state']) > 0
    for index, stored_state in training_state['optimizer']['state'].items():
        name = expected['parameter_names'][index]
        assert any(
            torch.equal(parameter, training_state['weights'][name])
            and all(key in state and torch.equal(state[key], value) for key, value in stored_state.items())
            for parameter, state in first_step_state
        ), f'{name} did not resume with its stored value and optimizer state'

    history = read_json(f'{work_dir}/history.json')
    assert history[: expected['stored_epoch']] == training_state['history']
    for row, expected_row in zip(history[expected['stored_epoch'] :], expected['history'], strict=True):
        assert row['epoch'] == expected_row['epoch']
        assert row['lr'] == pytest.approx(expected_row['lr'])
        assert row['loss'] == pytest.approx(expected_row['loss'], rel=RESUMED_LOSS_RELATIVE_TOLERANCE)

    final_checkpoint = read_checkpoint(result['checkpoint'])
    for name, values in expected['ema_weights'].items():
        expected_change = torch.dist(checkpoint['state_dict'][name].flatten(), torch.tensor(values))
        error = torch.dist(final_checkpoint['state_dict'][name].flatten(), torch.tensor(values))
        assert error < RESUMED_EMA_RELATIVE_TOLERANCE * expected_change
    stored_split = checkpoint['mmagri']['info']['data']['held_out']
    if stored_split:
        images = read_json(f'{work_dir}/labels.json')['images']
        assert {'val': [image['name'] for image in images if image['split'] == 'val']} == stored_split
        assert mmagri.test(result['checkpoint'])['mAP50_95'] == result['mAP50_95']
    expected_scores = {key: expected['scores'][key] for key in ('mAP50', 'mAP50_95', 'split', 'images')}
    assert_scores_match(result, expected_scores, RESUMED_MAP_TOLERANCE)


def test_stored_fingerprint_rejects_changed_label(fixture_copy):
    label_path = Path('dataset/labels/00.txt')
    label_path.write_text(label_path.read_text().partition('\n')[2])
    with pytest.raises(TrainingError, match='labels'):
        mmagri.train(*RESUME_ARGUMENTS['interrupted_sgd'], work_dir='interrupted_sgd', resume=True)


def test_stored_config_builds_runner_that_reproduces_scores(fixture_copy):
    importlib.import_module('mmagri.compat')  # must precede OpenMMLab's packages
    from mmengine.config import Config
    from mmyolo.registry import RUNNERS

    # Both files hold absolute paths, so MMEngine can use them only where they were written.
    for path in Path('interrupted_sgd/config.py'), Path('interrupted_sgd/labels.json'):
        text = path.read_text('utf-8').replace(EXPECTED['original_directory'], fixture_copy.as_posix())
        path.write_text(text, 'utf-8')
    cfg = Config.fromfile('interrupted_sgd/config.py', format_python_code=False)
    cfg.experiment_name = 'release_0_2'  # MMEngine shares one logger between runners of the same name

    runner = RUNNERS.build(cfg)

    assert runner.train_loop.max_epochs == read_json('interrupted_sgd/settings.json')['epochs']
    assert len(next(iter(runner.train_dataloader))['inputs']) == cfg.train_dataloader.batch_size
    assert isinstance(runner.build_optim_wrapper(cfg.optim_wrapper).optimizer, torch.optim.SGD)
    runner.model.load_state_dict(read_checkpoint('interrupted_sgd/last.pth')['state_dict'])
    expected_scores = EXPECTED['models']['interrupted_sgd/last.pth']['scores']
    assert_scores_match(runner.test(), {key: expected_scores[key] for key in ('mAP50', 'mAP50_95')}, METRIC_TOLERANCE)


def test_mmdetection_reproduces_detections_from_stored_config_and_checkpoint(fixture_copy):
    importlib.import_module('mmagri.compat')  # must precede OpenMMLab's packages
    from mmdet.apis import inference_detector, init_detector

    expected = EXPECTED['models']['finished']
    detector = init_detector('finished/config.py', 'finished/model.pth', device='cpu')
    instances = inference_detector(detector, 'dataset/images/00.jpg').pred_instances
    instances = instances[instances.scores >= expected['min_score']]
    np.testing.assert_allclose(instances.bboxes, expected['detections']['boxes_xyxy'], atol=BOX_TOLERANCE_PX)
    np.testing.assert_allclose(instances.scores, expected['detections']['scores'], atol=SCORE_TOLERANCE)


# Studies


def test_finished_study_reuses_all_runs(fixture_copy):
    modification_times = get_modification_times('study/runs')

    summary = mmagri.study('inputs/study.yaml', out='study/finished', work_dir='study/runs')

    assert summary['estimated_seconds'] == 0
    assert get_modification_times('study/runs') == modification_times
    assert not list(Path('study/finished').glob('superseded-*'))
    stored_runs, runs = read_study_runs(FIXTURES / 'study/finished'), read_study_runs('study/finished')
    for name, (stored_run,) in stored_runs.items():
        assert [{key: run[key] for key in stored_run} for run in runs[name]] == [stored_run]
    for name in 'scores.csv', 'costs.csv':
        stored_rows, rows = read_csv(FIXTURES / 'study/finished' / name), read_csv(f'study/finished/{name}')
        for stored_row, row in zip(stored_rows, rows, strict=True):
            assert stored_row.items() <= row.items()


def test_study_reads_finished_runs_from_their_work_dirs(fixture_copy):
    results = read_json('study/finished/results.json')
    stored_scores = [row['runs'].pop()['mAP50_95'] for row in results['rows']]
    Path('study/finished/results.json').write_text(json.dumps(results))

    summary = mmagri.study('inputs/study.yaml', out='study/finished', work_dir='study/runs', dry_run=True)

    assert summary['estimated_seconds'] == 0
    assert [row['mAP50_95'] for row in summary['rows']] == pytest.approx(stored_scores)


def test_interrupted_study_resumes_only_its_unfinished_run(fixture_copy):
    expected = EXPECTED['resumed_study']
    work_dir = Path(expected['work_dir'])
    stored_history = read_checkpoint(work_dir / 'last.pth')['mmagri']['training']['history']
    modification_times = get_modification_times('study/runs')

    mmagri.study('inputs/extended_study.yaml', out='study/interrupted', work_dir='study/runs', devices=['cpu'])

    changes = get_modification_times('study/runs').items() - modification_times.items()
    assert {path.parent for path, _ in changes} == {work_dir}
    assert read_json(work_dir / 'history.json')[: len(stored_history)] == stored_history
    runs = read_study_runs('study/interrupted')
    for name, (expected_run,) in expected['runs'].items():
        (run,) = runs[name]
        assert (run['key'], run['scoring_key']) == (expected_run['key'], expected_run['scoring_key'])
        assert run['curves']['epoch'] == expected_run['curves']['epoch']
        tolerance = RESUMED_MAP_TOLERANCE if work_dir.name.endswith(run['key']) else 0
        assert_scores_match(run, {key: expected_run[key] for key in ('mAP50', 'mAP50_95')}, tolerance)


# Shipped configs


@pytest.mark.parametrize('config_name', SHIPPED['configs'])
def test_shipped_config_keeps_recorded_settings(config_name):
    """A changed setting makes stored runs of this config impossible to resume, and a study trains them again."""
    expected = SHIPPED['configs'][config_name]
    assert flatten_dict(json.loads(json.dumps(load_settings(config_name)))) == flatten_dict(expected['settings'])
    digests = {profile: compute_settings_digest(config_name, profile) for profile in expected['digests']}
    assert digests == expected['digests']


@pytest.mark.parametrize('config_name', SHIPPED['configs'])
def test_shipped_config_keeps_recorded_model(config_name):
    """The config expands to the recorded ``model_cfg``, which builds a model with the recorded tensors."""
    expected = SHIPPED['configs'][config_name]
    stored_model_cfg = ast.literal_eval(expected['model_cfg'])
    with torch.device('meta'):
        model = build_stored_model(stored_model_cfg)
    assert {key: list(value.shape) for key, value in model.state_dict().items()} == expected['shapes']
    # The optimizer's state is stored by index, so a resume depends on the order of the parameters.
    assert [key for key, value in model.named_parameters() if value.requires_grad] == expected['parameter_names']

    model_cfg = expand_model_cfg(config_name, **SHIPPED['dataset_statistics'])
    assert flatten_dict(model_cfg) == flatten_dict(stored_model_cfg)
