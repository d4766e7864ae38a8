"""Count the parameters, operations and file size of any number of configs, without data."""

import argparse
from typing import Any

from mmagri import apis
from mmagri.cli.arguments import Options, add_function_arguments
from mmagri.cli.output import Output
from mmagri.core.logging import logger
from mmagri.io.tables import TABLE_FORMATS, format_table

_LEGEND = (
    'GFLOPs are twice the GMACs for one image: convolutions and matrix products (attention included), and two MACs\n'
    'per normalized element. Params are trainable parameters. MB is the float32 file size. Folded: after fusion.'
)
_COST_COLUMNS = {
    'Params': ('params', ','),
    'GMACs': ('gmacs', '.2f'),
    'GFLOPs': ('gflops', '.2f'),
    'MB': ('size_mb', '.1f'),
}
_COLUMNS = {
    'Config': ('config', ''),
    'Input': ('shape', ''),
    'Classes': ('num_classes', ''),
    **_COST_COLUMNS,
    **{f'Folded {title}': (f'folded_{key}', spec) for title, (key, spec) in _COST_COLUMNS.items()},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_function_arguments(
        parser, apis.flops, ['configs'], configs={'nargs': '+'}, breakdown={'nargs': '?', 'const': 1}
    )
    parser.add_argument('--format', choices=TABLE_FORMATS, default='text', help='Table format.')


def run_command(options: Options, as_json: bool) -> Output:
    table_format = options.pop('format')
    results = apis.flops(*options.pop('configs'), **options)
    rows = []
    for result in results:
        module_rows = [module | {'config': f'{result["config"]}: {module["part"]}'} for module in result['parts']]
        rows += [_format_cells(row, table_format) for row in (result, *module_rows)]
        if result['uncounted']:
            logger.warning(f'{result["config"]}: the cost of {", ".join(result["uncounted"])} is not counted.')
    logger.info(_LEGEND)
    return Output(results, format_table(list(_COLUMNS), rows, table_format))


def _format_cells(row: dict[str, Any], table_format: str) -> list[str]:
    """CSV has no thousands separators, which a spreadsheet would misread."""
    return [
        format(row[key], '' if table_format == 'csv' and spec == ',' else spec) if key in row else ''
        for key, spec in _COLUMNS.values()
    ]
