import argparse
import inspect
import json
import pydoc
from collections.abc import Mapping, Sequence
from pathlib import Path

import pytest

import mmagri
from mmagri.cli.app import build_parser
from mmagri.cli.arguments import add_function_arguments

# The flags and parameters of release 0.2. A leading * marks a keyword-only parameter.
RELEASED = json.loads(Path(__file__).with_name('released_interface.json').read_bytes())
COMMAND_PARSERS = build_parser()._subparsers._group_actions[0].choices


def sample_function(
    source: str | Path,
    *,
    rate_l_ha: float,
    tile: int | str | None = None,
    img_size: int | Sequence[int] | None = None,
    target: str | Sequence[str] = (),
    dry_run: bool = False,
    coverage: float = 0.9,
    cfg_options: Mapping[str, object] | None = None,
):
    """Summary.

    Args:
        coverage: At most 100% of ``target``.
    """


@pytest.fixture
def sample_parser():
    parser = argparse.ArgumentParser(argument_default=argparse.SUPPRESS)
    add_function_arguments(parser, sample_function, ['source'], rate_l_ha={'flags': ['--rate']})
    return parser


def test_arguments_are_converted_by_annotation(sample_parser):
    argv = [
        'a.tif',
        '--rate',
        '1.5',
        '--tile',
        '640',
        '--img-size',
        '3',
        '4',
        '--target',
        'a',
        'b',
        '--target',
        'c',
        '--dry-run',
        '--cfg-options',
        'k=v',
    ]
    assert vars(sample_parser.parse_args(argv)) == {
        'source': 'a.tif',
        'rate_l_ha': 1.5,
        'tile': '640',
        'img_size': [3, 4],
        'target': ['a', 'b', 'c'],
        'dry_run': True,
        'cfg_options': ['k=v'],
    }


def test_parameter_without_default_is_required(sample_parser, capsys):
    with pytest.raises(SystemExit):
        sample_parser.parse_args(['a.tif'])
    assert 'required: --rate' in capsys.readouterr().err


def test_help_comes_from_docstring_and_default(sample_parser):
    assert 'At most 100% of target. Default: 0.9.' in sample_parser.format_help()


@pytest.mark.parametrize('command', COMMAND_PARSERS)
def test_every_argument_has_help(command):
    assert [action.dest for action in COMMAND_PARSERS[command]._actions if not action.help] == []


@pytest.mark.parametrize('command', RELEASED['flags'])
def test_released_flags_exist(command):
    assert set(RELEASED['flags'][command].split()) <= COMMAND_PARSERS[command]._option_string_actions.keys()


@pytest.mark.parametrize('name', RELEASED['parameters'])
def test_released_parameters_exist_in_order(name):
    parameters = inspect.signature(getattr(mmagri, name)).parameters
    released_names = RELEASED['parameters'][name].split()
    positional_names = [item for item in released_names if not item.startswith('*')]
    assert list(parameters)[: len(positional_names)] == positional_names
    assert {item.lstrip('*') for item in released_names} <= parameters.keys()


def test_public_names_are_listed_and_documented():
    assert {'train', 'Detections', 'MmagriError'} <= set(dir(mmagri))
    assert [name for name in dir(mmagri) if not getattr(mmagri, name).__doc__] == []
    assert 'img_size' in pydoc.render_doc(mmagri.train)
