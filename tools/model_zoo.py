"""Measure the shipped configs, and generate the model zoo from the stored measurements and study results."""

import argparse
import sys
from pathlib import Path

from mmagri.core.errors import MmagriError

ROOT = Path(__file__).resolve().parents[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest='command', required=True)
    commands.add_parser('write', help='update the generated pages and indexes')
    measure = commands.add_parser('measure', help='measure new and changed configs on an idle machine, then write')
    measure.add_argument('configs', nargs='*', metavar='CONFIG', help="shipped configs' names (default: all)")
    measure.add_argument('--again', action='store_true', help='also measure configs that have a measurement')
    measure.add_argument('--gpu', action='store_true', help="add the first GPU's frames per second")
    args = parser.parse_args()

    from zoo.measurements import measure_shipped_configs
    from zoo.pages import write_zoo

    try:
        if args.command == 'measure':
            measure_shipped_configs(ROOT, args.configs, args.again, args.gpu)
        print(f'{len(write_zoo(ROOT))} files of the model zoo were updated.')
    except MmagriError as error:
        sys.exit(f'error: {error}')


if __name__ == '__main__':
    main()
