"""Export a model to ONNX, OpenVINO or NCNN, and verify the export."""

import argparse

from mmagri import apis
from mmagri.cli.arguments import Options, add_function_arguments
from mmagri.cli.output import Output
from mmagri.io.tables import format_table
from mmagri.structures.results.export import ExportResult

_COLUMNS = {'mAP50': ('mAP50', '.4f'), 'mAP50_95': ('mAP50-95', '.4f'), 'latency_ms': ('ms/image', '.1f')}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_function_arguments(parser, apis.export, ['model'])


def run_command(options: Options, as_json: bool) -> Output:
    result = apis.export(**options)
    return Output(result, _format_result(result))


def _format_result(result: ExportResult) -> str:
    parity = result.parity
    columns = {key: column for key, column in _COLUMNS.items() if key in parity.before}
    rows = [
        [name, *(format(parity[stage][key], digits) for key, (_, digits) in columns.items())]
        for name, stage in (
            ('checkpoint', 'before'),
            (result.format + ' INT8' * result.int8 + ' BF16' * result.bf16, 'after'),
        )
    ]
    lines = [
        format_table(['', *(title for title, _ in columns.values())], rows),
        *([f'Measured on the {parity.split} split of {parity.data}.'] if parity.data else []),
        *(['The images are generated, and say nothing of accuracy on real crops.'] if parity.generated else []),
        *([f'{parity.leaked_images} of these images also trained the model.'] if parity.leaked_images else []),
        f"{parity.agreement:.0%} of the checkpoint's {parity.boxes} best boxes in {parity.images} images "
        f'agree. Edges move by up to {parity.max_box_error_px:.2g} px, scores by {parity.max_score_error:.2g}.',
        f'Saved {result.path}',
    ]
    if result.format == 'ncnn':
        lines.append(_format_owl_settings(result.classes, result.score_threshold, result.input_size))
        if len(set((thresholds := result.class_thresholds or {}).values())) > 1:
            values = ', '.join(f'{name} {threshold:.2f}' for name, threshold in thresholds.items())
            lines.append(f'  It takes one confidence. Use that of the classes in detect_classes: {values}.')
        if result.tile_size:
            lines.append('  It does not tile. For one whole-frame graph, export with --img-size HEIGHT WIDTH.')
    return '\n'.join(lines)


def _format_owl_settings(classes: list[str], threshold: float, input_size: list[int]) -> str:
    """``detect_classes`` has opposite meanings in the two modes, so a value is never given without its mode."""

    def format_setting(role: str) -> str:
        """Name the classes only if each is called crop or weed: otherwise their roles would be a guess."""
        roles = [name.casefold().removesuffix('s') for name in classes]
        if not set(roles) <= {'crop', 'weed'}:
            return f'set detect_classes to the {role} classes only, and do not use this mode if the model has none'
        if role not in roles:
            return f'do not use this mode, because the model has no {role} class'
        return f'set detect_classes = {classes[roles.index(role)]}'

    height, width = input_size
    return (
        f"For OpenWeedLocator (the model's classes are {', '.join(classes)}):\n"
        f'  In plain mode, detect_classes is what it SPRAYS: {format_setting("weed")}. If the setting is empty or '
        'matches no name, it sprays every class, including the crop.\n'
        f'  In hybrid mode, detect_classes is what it SPARES: {format_setting("crop")}. It sprays all other green, '
        'including every crop plant that the model misses. Never carry the setting over from one mode to the other.\n'
        f"  The model's own confidence threshold is {threshold:.2f}. Keep frames within {2 * width}x{2 * height}: "
        'larger ones are downscaled without antialiasing, which moves boxes.'
    )
