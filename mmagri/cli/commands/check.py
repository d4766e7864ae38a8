"""Show a dataset's contents and problems, and whether its split leaks."""

import argparse

from mmagri import apis
from mmagri.annotations.formats import READABLE_FORMATS
from mmagri.cli.arguments import Options, add_function_arguments
from mmagri.cli.output import Output
from mmagri.core.logging import logger


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_function_arguments(parser, apis.check, ['data'], format={'type': str.lower, 'choices': READABLE_FORMATS})


def run_command(options: Options, as_json: bool) -> Output:
    result = apis.check(**options)
    from mmagri.annotations.summary import format_dataset_summary

    lines = [format_dataset_summary(result), '']
    if result.plan:
        lines += [f'Training plan of sprout_quick: {result.plan.reason}', '']
    if result.suspected_errors is not None:
        from mmagri.labeling.review_report import format_suspected_errors

        lines += [format_suspected_errors(result.suspected_errors), '']
    lines += [f'Wrote {path}' for path in result.files]
    held_out_count = sum(counts.images for split, counts in result.splits.items() if split != 'train')
    if held_out_count and 'train' in result.splits:
        advice = ' `mmagri split` makes a split without them.' if result.leaked_images else ''
        leak_count = result.leaked_images
        lines.append(f'{leak_count} of {held_out_count} held-out images have a near-duplicate in train.{advice}')
    if fatal_problems := [problem for problem in result.problems if problem.fatal]:
        lines.append('Training would reject this dataset.')
        if as_json:
            logger.error(f'error: {fatal_problems[0].file}: {fatal_problems[0].message}')
    elif not (result.problems or result.suspected_errors):
        lines.append('No problems.')
    return Output(result, '\n'.join(lines), exit_status=int(bool(fatal_problems)))
