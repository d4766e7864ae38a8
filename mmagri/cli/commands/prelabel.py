"""Write a model's boxes for correction in a labeling tool, and select the images most worth labeling."""

import argparse

from mmagri import apis
from mmagri.annotations.formats import PRELABEL_FORMATS
from mmagri.cli.arguments import Options, add_function_arguments
from mmagri.cli.output import Output

_INSTRUCTIONS = {
    'cvat': 'In CVAT, create a task from images/ and labels.json, and upload annotations.xml as CVAT 1.1.',
    'labelstudio': 'In Label Studio, use label_config.xml, add images/ as local storage, and import tasks.json.',
    'labelme': 'Open images/ in LabelMe, and clear the flag model-labelled of each image that you have corrected.',
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_function_arguments(
        parser, apis.prelabel, ['model', 'images'], to={'type': str.lower, 'choices': PRELABEL_FORMATS}
    )


def run_command(options: Options, as_json: bool) -> Output:
    result = apis.prelabel(**options)
    counts = ', '.join(f'{count} {name}' for name, count in result.per_class.items())
    lines = [
        f'Wrote {result.images} of {result.candidates} images to {result.out}, with {result.boxes} model-labelled '
        f'boxes ({counts}).',
        _INSTRUCTIONS.get(result.format, 'After correcting them, delete mmagri_images.json, which marks them.'),
    ]
    return Output(result, '\n'.join(lines), exit_status=int(bool(result.failures)))
