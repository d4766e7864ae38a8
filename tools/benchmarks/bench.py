"""Measure mmagri beside Ultralytics, and write the tables of docs/performance.md. Run it on an idle machine."""

import argparse
import re
import sys
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import accuracy
import cold_start
import exports
import few_labels
import frame_rate
import gpu
import latency
import loading
import long_runs
import train_speed
from harness import ROOT, SCRIPT_DIRECTORY, Benchmark, Record, describe_processor
from suite import load_suite
from units import Unit, read_part_results, read_result, run_unit

from mmagri.core.errors import MmagriError

PAGE = ROOT / 'docs' / 'performance.md'
RESULTS_DIRECTORY = SCRIPT_DIRECTORY / 'results'


class Part(NamedTuple):
    """A group of units, and the function that formats one processor's results, given their directory."""

    list_units: Callable[[Benchmark], list[Unit]]
    format_tables: Callable[[list[Record], Path], str]


def _build_single_unit_part(name: str, measure: Callable[[Benchmark, Path], str]) -> Part:
    def list_units(bench: Benchmark) -> list[Unit]:
        return [Unit(f'{name}/all', bench.suite.reference_dataset, {}, lambda path: dict(tables=measure(bench, path)))]

    return Part(list_units, lambda records, directory: records[0]['tables'])


PARTS = {
    **{
        module.__name__: Part(module.list_units, module.format_tables)
        for module in (accuracy, exports, latency, cold_start, long_runs, gpu, few_labels)
    },
    'frames': _build_single_unit_part('frames', frame_rate.measure_frame_times),
    'training': _build_single_unit_part('training', train_speed.measure_training_throughput),
    'loading': _build_single_unit_part('loading', loading.measure_loader_throughput),
}
_DEFAULT_PARTS = [name for name in PARTS if name not in ('long_runs', 'gpu', 'few_labels')]


def select_units(bench: Benchmark, parts: Sequence[str], patterns: Sequence[str]) -> list[Unit]:
    """Return the units of ``parts`` whose names match the shell ``patterns``, in the order of the patterns."""
    units = [unit for name in parts for unit in PARTS[name].list_units(bench)]
    selected: dict[str, Unit] = {}
    for pattern in patterns:
        if not (matches := {unit.name: unit for unit in units if fnmatchcase(unit.name, pattern)}):
            raise MmagriError(f'No unit matches {pattern!r}. --list prints their names.')
        selected |= matches
    return list(selected.values())


def format_part(results_root: Path, name: str) -> str:
    """Return the tables of a part's stored results, for each processor; empty if it has none."""
    blocks = []
    for directory, records in read_part_results(results_root, name).items():
        versions = sorted(
            {f'{library} {number}' for record in records for library, number in record['versions'].items()}
        )
        commits = ', '.join(sorted({record['commit'] for record in records}))
        blocks.append(PARTS[name].format_tables(records, directory))
        blocks.append(f'Measured on {records[0]["processor"]}, at commit {commits}, with {", ".join(versions)}.')
    return '\n\n'.join(blocks)


def replace_block(page: str, part: str, block: str) -> str:
    """Return ``page`` with the tables of ``part`` replaced by ``block``; unchanged if it has no marker for ``part``."""
    before, begin, rest = page.partition(f'<!-- make bench: {part} -->')
    return f'{before}{begin}\n\n{block}\n\n{rest[rest.index("<!-- end -->") :]}' if begin else page


def write_tables(results_root: Path, parts: Sequence[str]) -> None:
    """Print the tables of ``parts``. Those of the repository's results also replace their blocks in the page."""
    for name in parts:
        if block := format_part(results_root, name):
            print(f'## {name}\n\n{block}\n', flush=True)
            if results_root == RESULTS_DIRECTORY:
                PAGE.write_text(replace_block(PAGE.read_text('utf-8'), name, block), 'utf-8')


def run_units(bench: Benchmark, units: Sequence[Unit], again: bool) -> list[str]:
    """Run the units that have no stored result, or all if ``again``, and return the names of those that failed."""
    failed_names = []
    for unit in units:
        if not again and read_result(bench, unit):
            continue
        if not (data := bench.get_data_path(unit.dataset)).exists():
            print(f'error: {unit.name} needs {data}, which does not exist.', file=sys.stderr)
            failed_names.append(unit.name)
            continue
        try:
            run_unit(bench, unit)
        except MmagriError as error:
            print(f'error: {unit.name}: {error}', file=sys.stderr)
            failed_names.append(unit.name)
    return failed_names


def build_parser() -> argparse.ArgumentParser:
    """Return the command line's parser."""
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        'data', type=Path, nargs='?', default=ROOT / 'data', help="the datasets' directory, or one dataset's YAML in it"
    )
    add('--parts', nargs='+', choices=PARTS, help='default: all except long_runs, gpu and few_labels')
    add('--units', nargs='+', metavar='PATTERN', help="unit names or shell patterns, such as 'accuracy/soy_weeds/*'")
    add('--list', action='store_true', help='print the units and whether each has a result, and run nothing')
    add('--tables', action='store_true', help='print and write the tables of the stored results, and run nothing')
    add('--again', action='store_true', help='also run units that have a result')
    add('--gpu', action='store_true', help='let both programs use a GPU; implied by --parts gpu')
    add('--peer', type=Path, default=ROOT / '.venv-peer/bin/python', help='a Python with Ultralytics and SAHI')
    add('--suite', type=Path, default=SCRIPT_DIRECTORY / 'suite.yaml', help='the datasets, models and budgets')
    add('--set', nargs='+', default=[], metavar='KEY=VALUE', help="overrides, such as 'long_runs.img_size=256'")
    add('--work-dir', type=Path, default=ROOT / 'work_dirs' / 'bench', help='keeps weights, exports and datasets')
    add('--results-dir', type=Path, default=RESULTS_DIRECTORY, help='keeps one JSON file for each unit')
    return parser


def run_command(args: argparse.Namespace) -> None:
    """Do what the parsed command line requests."""
    results_root = args.results_dir.resolve()
    parts = args.parts or (list(PARTS) if args.units or args.list or args.tables else _DEFAULT_PARTS)
    if args.tables:
        write_tables(results_root, parts)
        return
    use_gpu = args.gpu or args.parts == ['gpu']
    processor = re.sub(r'\W+', '_', describe_processor(use_gpu)).strip('_')
    data_directory = args.data.resolve().parents[1] if args.data.is_file() else args.data.resolve()
    suite, work_dir = load_suite(args.suite, args.set), args.work_dir.resolve() / processor
    bench = Benchmark(suite, args.peer.absolute(), data_directory, work_dir, results_root / processor, use_gpu)
    units = select_units(bench, parts, args.units or ['*'])
    if args.list:
        print('\n'.join(f'{"done" if read_result(bench, unit) else "-":5}{unit.name}' for unit in units))
        return
    selected_parts = list(dict.fromkeys(unit.name.split('/')[0] for unit in units))
    if 'gpu' in selected_parts and not use_gpu:
        raise MmagriError('The gpu part needs --gpu, unless it is the only one in --parts.')
    if not bench.peer.exists():
        raise MmagriError(
            f'--peer {bench.peer} does not exist. Run the benchmark through make bench, which installs it.'
        )
    work_dir.mkdir(parents=True, exist_ok=True)
    failed_names = run_units(bench, units, args.again)
    write_tables(results_root, selected_parts)
    if failed_names:
        raise MmagriError(f'These units did not finish: {", ".join(failed_names)}.')


if __name__ == '__main__':
    try:
        run_command(build_parser().parse_args())
    except MmagriError as error:
        sys.exit(f'error: {error}')
