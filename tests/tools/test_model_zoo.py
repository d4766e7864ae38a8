from pathlib import Path

import yaml

from mmagri.config.loader import list_shipped_configs, load_config
from mmagri.studies.planner import load_profile_config
from mmagri.studies.report import write_report
from mmagri.studies.results import save_results
from mmagri.studies.run_store import compute_settings_digest
from tests.studies.builders import build_results, build_row
from tools.zoo import measurements
from tools.zoo.measurements import (
    Timing,
    compute_model_digest,
    measure_model,
    measure_shipped_configs,
    read_measurements,
    write_measurements,
)
from tools.zoo.pages import find_stale_files, write_zoo

ROOT = Path(__file__).parents[2]


def test_generated_files_are_up_to_date():
    assert not list(find_stale_files(ROOT)), 'run: python tools/model_zoo.py write'


def test_stored_measurements_round_trip_unchanged(tmp_path):
    write_measurements(tmp_path, read_measurements(ROOT))
    path = measurements.MEASUREMENTS_FILE
    assert (tmp_path / path).read_text('utf-8') == (ROOT / path).read_text('utf-8')


def test_zoo_follows_the_stored_results_and_the_configs(tmp_path):
    family, project = tmp_path / 'configs' / 'small', tmp_path / 'projects' / 'example'
    family.mkdir(parents=True)
    (project / 'studies').mkdir(parents=True)
    config, readme, page = family / 'yolov8_n_300e.py', family / 'README.md', tmp_path / 'docs' / 'model_zoo.md'
    config.write_text(f'_base_ = {str(list_shipped_configs()["yolov8_n_300e"])!r}\nimg_size = 64\n')
    readme.write_text('# Small\n\nIntroduction.\n')
    (project / 'studies' / 'example.yaml').write_text('rows: [yolov8_n_300e]')
    write_zoo(tmp_path)
    readme.write_text(readme.read_text() + '\nConclusion.\n')
    assert not find_stale_files(tmp_path)
    assert 'not measured' in readme.read_text()
    assert 'has not been run' in page.read_text()

    cfg = load_config(config)
    write_measurements(tmp_path, {compute_model_digest(cfg): measure_model(cfg)})
    digest = compute_settings_digest(load_profile_config('yolov8_n_300e', 'quick', {}))
    results = build_results(build_row('current', [0.5, 0.6, 0.7], settings=digest), build_row('old', [0.9]))
    save_results(results, project / 'results' / 'quick')
    write_report(results, project / 'results' / 'quick')
    (project / 'results' / 'quick' / 'report.md').write_text('edited')
    assert {readme, page, project / 'results' / 'quick' / 'report.md'} <= set(write_zoo(tmp_path))
    text = readme.read_text('utf-8')
    assert all(fragment in text for fragment in ('Introduction.', '| 3,011,027 |', '60.0 ± 10.0', 'Conclusion.'))
    assert 'The config of old has changed' in page.read_text('utf-8')
    (model,) = yaml.safe_load((family / 'metafile.yml').read_text('utf-8'))['Models']
    assert [result['Metrics'] for result in model['Results']] == [{'box AP': 30.0, 'box AP50': 60.0}]

    config.write_text(config.read_text().replace('= 64', '= 96'))
    assert 'not measured' in find_stale_files(tmp_path)[readme]


def test_gpu_timing_is_added_once_and_kept_when_cpu_is_remeasured(tmp_path, monkeypatch):
    rates = iter([10.0, 200.0, 12.0])
    monkeypatch.setattr(measurements, 'time_model', lambda cfg, device: Timing(fps=next(rates), hardware=device))
    (family := tmp_path / 'configs' / 'small').mkdir(parents=True)
    (tmp_path / 'projects').mkdir()
    (family / 'example.py').write_text(f'_base_ = {str(list_shipped_configs()["sprout_quick"])!r}')
    for options in ({}, dict(gpu=True), dict(gpu=True), dict(again=True)):
        measure_shipped_configs(tmp_path, ['sprout_quick'], **options)
    (measurement,) = read_measurements(tmp_path).values()
    assert (measurement.fps, measurement.gpu) == (12, Timing(fps=200, hardware='cuda'))
    write_zoo(tmp_path)
    assert all(fragment in (family / 'README.md').read_text() for fragment in ('| GPU frames/s |', '| 12.0 | 200.0 |'))
