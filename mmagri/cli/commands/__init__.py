"""One module for each command.

A module's docstring is the command's help. ``add_arguments(parser)`` derives the arguments from the command's function
in :mod:`mmagri.apis`, and ``run_command(options, as_json)`` calls that function and formats its result. Formatters are
imported after the call, which reports a missing optional package in one line.
"""
