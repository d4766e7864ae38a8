"""Export parity: each export of a trained model beside its checkpoint, scored on whole validation images."""

from functools import partial
from pathlib import Path

from accuracy import get_score, list_config_units, select_keys
from harness import Benchmark, Record, read_source
from units import Unit, read_local_result

from mmagri.core.errors import MmagriError
from mmagri.io.tables import format_table

_CALIBRATION_IMAGE_COUNT = 300


def list_formats(bench: Benchmark, is_peer: bool = False) -> dict[str, Record]:
    """Return the suite's formats that differ on this processor.

    The peer has one float OpenVINO export, which computes in bfloat16 where the processor supports it.
    """
    import torch

    from mmagri.engine.precision import has_bfloat16

    formats = bench.suite.formats
    if not has_bfloat16(torch.device('cpu')):
        return {name: settings for name, settings in formats.items() if not settings.get('bf16')}
    return {name: settings for name, settings in formats.items() if not is_peer or settings != dict(format='openvino')}


def export_run(bench: Benchmark, work_dir: Path, *arguments: str, format: str, **flags: bool) -> tuple[Path, Record]:
    """Return the path and the result of a cached ``mmagri export`` of the run in ``work_dir``."""
    command = 'export', work_dir, f'--format={format}', *arguments, *(f'--{name}' for name in flags if flags[name])
    key = command, (work_dir / 'model.pth').stat().st_mtime_ns, read_source('deploy', 'inference')
    result = bench.run_cached('export', key, lambda directory: bench.run_mmagri(*command, f'--out={directory}'))[1]
    return Path(result['path']), result


def export_peer_model(bench: Benchmark, weights: Path, data: Path, settings: Record, **arguments: object) -> Path:
    """Return the path of a cached export of the peer's ``weights``, in the format that mmagri's ``settings`` name."""
    job: Record = dict(weights=weights, format=settings['format'], **arguments)
    if settings.get('int8'):  # latency does not depend on the number of calibration images
        job |= dict(quantize=8, data=data, fraction=_CALIBRATION_IMAGE_COUNT)
    key = job, weights.stat().st_mtime_ns
    directory, result = bench.run_cached(
        'export', key, lambda path: bench.run_peer('export_model', **job, directory=path)
    )
    return directory / result['name']


def find_trained_run(bench: Benchmark, dataset_name: str) -> tuple[Path, Record]:
    """Return the work dir and the result of the first of mmagri's accuracy units that has finished on this machine."""
    units = list_config_units(bench, dataset_name)
    for unit in units:
        if record := read_local_result(bench, unit):
            return bench.directory / unit.name / 'run', record
    raise MmagriError(f'{bench.directory} has no model for {dataset_name}. Run --again --units {units[0].name} first.')


def measure_parity(bench: Benchmark, dataset_name: str, directory: Path) -> Record:
    """Return the scores of the checkpoint and of each export."""
    work_dir, run = find_trained_run(bench, dataset_name)
    score_class = bench.suite.datasets[dataset_name].score_class

    def score_model(path: Path) -> float:
        result = bench.run_mmagri('test', path, f'--data={bench.get_data_path(dataset_name)}', '--split=val')
        return get_score(result, score_class)

    scores = {
        name: score_model(export_run(bench, work_dir, **settings)[0]) for name, settings in list_formats(bench).items()
    }
    return dict(model=select_keys(run, 'unit', 'commit'), checkpoint_mAP50_95=score_model(work_dir), mAP50_95=scores)


def list_units(bench: Benchmark) -> list[Unit]:
    """Return one unit for each dataset."""
    return [
        Unit(f'exports/{name}', name, dict(formats=bench.suite.formats), partial(measure_parity, bench, name))
        for name in bench.suite.datasets
    ]


def format_tables(records: list[Record], directory: Path) -> str:
    """Return the table of each export's mAP50-95, with its difference from the checkpoint's."""
    formats = list(dict.fromkeys(name for record in records for name in record['mAP50_95']))
    rows = []
    for record in records:
        expected = record['checkpoint_mAP50_95']
        cells = {name: f'{score:.3f} ({score - expected:+.4f})' for name, score in record['mAP50_95'].items()}
        rows.append([record['dataset'], f'{expected:.3f}', *(cells.get(name, '-') for name in formats)])
    return format_table(['mAP50-95', 'Checkpoint', *formats], rows, 'markdown')
