import csv
import json
import shutil
import subprocess
import sys
import time
from dataclasses import replace

import pytest
import torch

import mmagri
from mmagri.annotations.preparation import prepare_dataset
from mmagri.checkpoint.format import load_checkpoint
from mmagri.cli import main
from mmagri.core.errors import ConfigError, DataError
from mmagri.engine.hooks.run_record import RunRecordHook
from mmagri.engine.runner.step import TrainStep
from mmagri.engine.work_dir import lock_directory
from mmagri.structures.model_info import DataSource
from mmagri.studies import executor, planner, scheduler
from mmagri.studies.results import load_results, save_results
from mmagri.studies.run_store import Run
from mmagri.studies.tables import build_costs_table
from mmagri.studies.worker import execute_run
from tests.inference.third_party.exports import write_onnx_export
from tests.studies.builders import write_dataset

STUDY = """
data: generated:train=4,val=3,test=0
profile: quick
seeds: 1
options: {img_size: 64, epochs: 2, batch_size: 2}
spray: {target: [crop], nozzles: 4}
quick: {skip: {big: too slow.}}
rows:
  - {name: baseline, config: yolov8_n_300e}
  - {name: diverges, config: yolov8_n_300e, options: {optimizer.lr: 1e30}}
  - {name: slower, config: yolov8_n_300e, options: {optimizer.lr: 1e-3}}
  - {name: big, config: yolov8_m_300e}
"""


VALID_STUDY = STUDY.replace('  - {name: diverges, config: yolov8_n_300e, options: {optimizer.lr: 1e30}}\n', '')


class InlineCall:
    """A SubprocessCall without the import time of a subprocess. It records the learning rate of each started run."""

    started_rates: list

    def __init__(self, function, *args, log_file=None):
        self.get_result = lambda: function(*args)
        if function is execute_run and isinstance(args[0], Run):
            self.started_rates.append(args[0].cfg.optimizer['lr'])

    def is_done(self):
        return True

    def close(self):
        pass


def run_study(directory, study=STUDY, devices=('cpu',), **options):
    """Return the result, and the learning rates of the started runs. Only the CPU reproduces a run bitwise."""
    (path := directory / 'example.yaml').write_text(study)
    InlineCall.started_rates = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr('mmagri.analysis.latency._TIME_BUDGET_S', 0)
        patch.setattr('mmagri.reports.run_report.write_run_report', lambda *args: None)  # both are slow, and tested
        patch.setattr('mmagri.studies.report.plot_map_curves', lambda path, histories: path.write_bytes(b''))
        for module in (executor, planner, scheduler):
            patch.setattr(module, 'SubprocessCall', InlineCall)
        result = mmagri.study(path, devices=devices, out=directory / 'out', work_dir=directory / 'runs', **options)
    return result, InlineCall.started_rates


def read_stored_runs(directory):
    """Return the stored runs, without the values that depend on the machine's load."""
    rows = json.loads((directory / 'out' / 'results.json').read_text())['rows']
    return [run | dict.fromkeys(('fps', 'seconds', 'memory_gb')) for row in rows for run in row['runs']]


def raise_interrupt(*args):
    raise KeyboardInterrupt


@pytest.fixture(scope='module')
def reference_study(tmp_path_factory):
    """The directory and the result of an uninterrupted study."""
    directory = tmp_path_factory.mktemp('reference')
    return directory, run_study(directory)[0]


@pytest.fixture
def cloned_directory(reference_study, tmp_path):
    """The stored results without the work dirs, as in a fresh clone."""
    shutil.copytree(reference_study[0] / 'out', tmp_path / 'out')
    return tmp_path


def test_study_continues_after_failed_row(reference_study):
    directory, result = reference_study
    assert [row['status'] for row in result['rows']] == ['done', 'failed', 'done', 'not run']
    assert 'diverged' in result['rows'][1]['failures']['0']
    assert result['rows'][0]['params'] == mmagri.flops('yolov8_n_300e')[0]['params']
    assert 0 <= result['rows'][0]['area_sprayed'] <= 1
    assert result['rows'][0]['fps'] > 0
    assert 'The data is generated' in result['caveats'][0]
    assert (result.rows[3]['area_sprayed'], 'protected_hit' in result.rows[0]) == (None, False)
    assert (result.rows[2].mAP50_difference.seeds, json.loads(json.dumps(result))) == (1, result)
    assert (directory / 'out' / 'samples.jpg').is_file()
    assert str(directory) not in (directory / 'out' / 'results.json').read_text()


def test_interrupted_study_resumes_to_same_results(reference_study, tmp_path, monkeypatch):
    epochs, record_epoch = [], RunRecordHook.after_whole_epoch

    def interrupt_third_epoch(self, runner):
        record_epoch(self, runner)
        epochs.append(runner.epoch)
        if len(epochs) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(RunRecordHook, 'after_whole_epoch', interrupt_third_epoch)
    with pytest.raises(KeyboardInterrupt):
        run_study(tmp_path, VALID_STUDY)
    assert run_study(tmp_path, VALID_STUDY)[1] == [0.001]
    assert epochs == [1, 2, 1, 2]
    assert read_stored_runs(tmp_path) == read_stored_runs(reference_study[0])
    predictions = [
        sorted(path.read_bytes() for path in directory.glob('runs/*/predictions.json'))
        for directory in (tmp_path, reference_study[0])
    ]
    assert predictions[0] == predictions[1]


def test_frame_rates_are_measured_after_last_run(tmp_path, monkeypatch):
    def count_records(*args):
        return len(list(tmp_path.glob('runs/*/study_record.json')))

    monkeypatch.setattr('mmagri.studies.worker.measure_frame_rate', raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        run_study(tmp_path, VALID_STUDY.replace('epochs: 2', 'epochs: 1'), devices=['cpu', 'cpu'])
    header, rows = build_costs_table(load_results(tmp_path / 'out'))
    assert [cells[header.index('Frames/s')] for cells in rows] == ['-', '-']

    monkeypatch.setattr('mmagri.studies.worker.measure_frame_rate', count_records)
    result, started_rates = run_study(tmp_path, VALID_STUDY.replace('epochs: 2', 'epochs: 1'))
    assert (started_rates, [row['fps'] for row in result['rows']]) == ([], [2, 2, None])
    assert [row.get_values('fps') for row in load_results(tmp_path / 'out').rows] == [[2], [2], []]


def test_frame_rates_are_interleaved_and_all_remeasured_when_one_is_missing(
    reference_study, cloned_directory, monkeypatch
):
    def get_frame_rates():
        return [row['fps'] for row in run_study(cloned_directory, VALID_STUDY)[0]['rows']]

    rates = iter([10, 20, 1, 2, 11, 21])  # the machine is busy during the second round
    monkeypatch.setattr('mmagri.studies.worker.measure_frame_rate', lambda *args: next(rates))
    shutil.copytree(reference_study[0] / 'runs', cloned_directory / 'runs')
    results = load_results(cloned_directory / 'out')
    results.rows[0].runs[0] = results.rows[0].runs[0].model_copy(update={'fps': None})
    save_results(results, cloned_directory / 'out')
    assert get_frame_rates() == [10, 20, None]
    assert get_frame_rates() == [10, 20, None]  # a second measurement would exhaust the iterator


def test_resumed_study_measures_finished_runs_first_and_ignores_errors(tmp_path, monkeypatch):
    def raise_config_error(*args):
        raise ConfigError('There is no GPU 1.')

    short_study = VALID_STUDY.replace('epochs: 2', 'epochs: 1')
    monkeypatch.setattr('mmagri.studies.worker.measure_frame_rate', raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        run_study(tmp_path, short_study, devices=['cpu', 'cpu'])
    monkeypatch.setattr('mmagri.studies.executor.execute_jobs', raise_interrupt)
    for measure in raise_config_error, lambda *args: 7:
        monkeypatch.setattr('mmagri.studies.worker.measure_frame_rate', measure)
        with pytest.raises(KeyboardInterrupt):  # raised by execute_jobs
            run_study(tmp_path, short_study, seeds=2)
    assert [row.get_values('fps') for row in load_results(tmp_path / 'out').rows] == [[7], [7], []]


def test_rejects_initial_weights_with_different_split(reference_study, tmp_path):
    data = 'generated:train=5,val=0,test=0'
    checkpoint, dataset = load_checkpoint(next(reference_study[0].glob('runs/*/model.pth'))), prepare_dataset(data)

    def plan_with_split(held_out_split):
        source = DataSource(data, 'yolo', dict(val=[image.name for image in dataset.get_split(held_out_split)]))
        replace(checkpoint, info=replace(checkpoint.info, data=source)).save(tmp_path / 'start.pth')
        study = 'rows: [{config: yolov8_n_300e, weights: start.pth}]'
        return run_study(tmp_path, study, data=data, img_size=64, batch_size=2, dry_run=True)[0]

    assert plan_with_split('val')['estimated_seconds'] > 0
    with pytest.raises(DataError, match='evaluate them on their training images'):
        plan_with_split('train')


def test_rejects_locked_output_directory(cloned_directory):
    with lock_directory(cloned_directory / 'out', ConfigError()), pytest.raises(ConfigError, match='Another study'):
        run_study(cloned_directory, VALID_STUDY)


def test_reuses_runs_of_renamed_and_duplicate_rows(cloned_directory):
    result, started_rates = run_study(
        cloned_directory, VALID_STUDY.replace('slower', 'renamed') + '  - {name: duplicate, config: yolov8_n_300e}'
    )
    assert started_rates == []
    assert result['rows'][-1]['mAP50_difference']['verdict'] == 'within noise'
    assert not list((cloned_directory / 'out').glob('superseded*'))


def test_retrains_changed_row_and_backs_up_its_results(cloned_directory):
    before = (cloned_directory / 'out' / 'results.json').read_bytes()
    assert run_study(cloned_directory, VALID_STUDY.replace('1e-3', '5e-4'))[1] == [0.0005]
    assert [path.read_bytes() for path in (cloned_directory / 'out').glob('superseded*')] == [before]


def test_changed_data_invalidates_all_rows_and_dry_run_writes_nothing(cloned_directory, capsys):
    before = {path: path.read_bytes() for path in cloned_directory.glob('out/*')}
    result, started_rates = run_study(
        cloned_directory, VALID_STUDY, data='generated:train=4,val=2,test=0', dry_run=True
    )
    assert (started_rates, {row['status'] for row in result['rows']}) == ([], {'not run'})
    assert '0 runs are finished and 2 remain, in about' in capsys.readouterr().err
    assert {path: path.read_bytes() for path in cloned_directory.glob('out/*')} == before


def test_rejects_output_directory_with_unrelated_files(tmp_path):
    (tmp_path / 'out').mkdir()
    (tmp_path / 'out' / 'report.md').write_text('user text')
    with pytest.raises(ConfigError, match='not empty'):
        run_study(tmp_path)
    assert [path.read_text() for path in (tmp_path / 'out').iterdir()] == ['user text']


def test_missing_public_dataset_error_names_its_source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(DataError, match='zenodo'):
        run_study(tmp_path, 'rows: [yolov8_s_300e, yolo_ev_s_300e_cottonweeddet12]')


@pytest.mark.parametrize('arguments', [['--seeds', '0'], ['--profile', 'fast'], ['--cfg-options', 'seed=1']])
def test_invalid_argument_prints_error(arguments, capsys):
    assert main(['study', 'esppd_table4', *arguments]) == 1
    assert capsys.readouterr().err.startswith('error: ')


SMALL_STUDY = """
data: north
profile: quick
options: {img_size: 64, epochs: 1, batch_size: 4, machine.precision: float32}
"""
CROP_IMAGES = {f'{index}.png': 'crop' for index in range(10)}


def test_folds_evaluate_trained_model_and_external_rows_on_same_images(tmp_path):
    write_dataset(tmp_path / 'north', CROP_IMAGES)
    write_onnx_export(tmp_path / 'peer.onnx')  # its first box is the label of every image
    detections = [{'class': 'crop', 'score': 0.4, 'box_xyxy': [10, 25, 24.5, 35]}]  # IoU 0.725
    records = [dict(file=name, width=64, height=64, detections=detections) for name in CROP_IMAGES]
    (tmp_path / 'boxes.json').write_text(json.dumps(records))
    study = (
        SMALL_STUDY
        + 'folds: 2\nspray: {target: [crop], nozzles: 4}\nrows: [sprout_quick, peer.onnx, {predictions: boxes.json}]'
    )
    result = run_study(tmp_path, study)[0]
    assert [(row.status, row.seeds, row.external) for row in result.rows] == [
        ('done', 2, None),
        ('done', 2, 'model'),
        ('done', 2, 'predictions'),
    ]
    assert [(row.mAP50_95, row.recall, row.params) for row in result.rows[1:]] == [(1, 1, None), (0.5, 1, None)]
    assert result.rows[1].coverage == 1
    assert sum('leaks are unknown' in caveat for caveat in result.caveats) == 2
    assignment = list(csv.DictReader((tmp_path / 'out' / 'folds.csv').read_text().splitlines()))
    for seed, fold in enumerate('12'):
        images = json.loads(next(tmp_path.glob(f'runs/*-seed{seed}-*/labels.json')).read_text())['images']
        assert {image['name']: image['split'] for image in images} == {
            row['image']: row[f'split_in_fold_{fold}'] for row in assignment
        }
    shutil.rmtree(tmp_path / 'runs')
    assert run_study(tmp_path, study)[0].rows == result.rows
    assert not (tmp_path / 'runs').exists()


def test_cross_dataset_table_has_every_pair_of_datasets(tmp_path):
    write_dataset(tmp_path / 'north', CROP_IMAGES)
    write_dataset(tmp_path / 'south', dict.fromkeys(CROP_IMAGES, 'maize'), seed=1)
    write_onnx_export(tmp_path / 'peer.onnx')
    study = SMALL_STUDY + 'cross_data: [{data: south, train: true, class_map: {maize: crop}}]\n'
    result, started_rates = run_study(tmp_path, study + 'rows: [sprout_quick, peer.onnx]', seeds=1)
    scores = {(score.trained_on, score.evaluated_on): score.mAP50_95 for score in result.cross_dataset}
    assert list(scores) == [(source, target) for source in ('north', 'south', None) for target in ('north', 'south')]
    assert (scores['north', 'north'], scores[None, 'south'], len(started_rates)) == (result.rows[0].mAP50_95, 1, 2)
    assert r'peer\dag{} & unknown & \textbf{100.0}' in (tmp_path / 'out' / 'tables.tex').read_text()


def test_external_model_without_data_class_is_rejected_before_training(tmp_path):
    write_dataset(tmp_path / 'north', dict.fromkeys(CROP_IMAGES, 'maize'))
    write_onnx_export(tmp_path / 'peer.onnx')
    with pytest.raises(DataError, match=r"Row 'peer' cannot be evaluated.*'maize'"):
        run_study(tmp_path, SMALL_STUDY + 'rows: [sprout_quick, peer.onnx]')


@pytest.mark.parametrize(
    ('limit', 'micro_batch', 'status'), [(2, 2, 'done'), pytest.param(0, 4, 'failed', marks=pytest.mark.slow)]
)
def test_out_of_memory_restarts_all_rows_only_if_smaller_micro_batch_fits(
    tmp_path, monkeypatch, limit, micro_batch, status
):
    sizes, run_step = [], TrainStep.__call__

    def raise_out_of_memory(batch):
        raise torch.OutOfMemoryError

    def limit_second_row(self, batch, optimizer):
        is_second_row = optimizer.defaults['lr'] == 5e-4
        sizes.append((is_second_row, self.micro_batch_size))
        if is_second_row and self.micro_batch_size > limit:
            self.accumulate_gradients = raise_out_of_memory
        return run_step(self, batch, optimizer)

    monkeypatch.setattr(TrainStep, '__call__', limit_second_row)
    write_dataset(tmp_path / 'north', CROP_IMAGES)
    rows = 'rows: [sprout_quick, {name: large, config: sprout_quick, options: {optimizer.lr: 5e-4}}]'
    result = run_study(tmp_path, SMALL_STUDY + rows, seeds=1)[0]
    assert (result.machine.micro_batch, [row.status for row in result.rows]) == (micro_batch, ['done', status])
    assert list(dict.fromkeys(sizes)) == [(False, 4), (True, 4), (True, 2), (False, 2) if limit else (True, 1)]
    assert len(list(tmp_path.glob('out/superseded-*'))) == bool(limit)


@pytest.mark.slow
def test_killed_study_matches_uninterrupted_study_on_two_devices(tmp_path):
    (tmp_path / 'example.yaml').write_text(
        VALID_STUDY.replace('epochs: 2', 'epochs: 12, machine.threads: 1, machine.device: cpu')
    )

    def start_study(name, *extra_arguments):
        path_arguments = ['--out', tmp_path / name / 'out', '--work-dir', tmp_path / name / 'runs']
        return subprocess.Popen(
            [sys.executable, '-m', 'mmagri', 'study', tmp_path / 'example.yaml', *path_arguments, *extra_arguments]
        )

    with start_study('killed') as process:
        while process.poll() is None and len(list(tmp_path.glob('killed/runs/*/last.pth'))) < 2:
            time.sleep(0.02)
        process.kill()
    assert len(list(tmp_path.glob('killed/runs/*/model.pth'))) == 1
    assert start_study('killed').wait() == start_study('uninterrupted', '--devices', 'cpu', 'cpu').wait() == 0
    assert read_stored_runs(tmp_path / 'killed') == read_stored_runs(tmp_path / 'uninterrupted')
    for pattern in ('out/scores.csv', 'runs/*/predictions.json'):
        files = [
            [path.read_bytes() for path in sorted((tmp_path / directory).glob(pattern))]
            for directory in ('killed', 'uninterrupted')
        ]
        assert files[0] == files[1] != []
