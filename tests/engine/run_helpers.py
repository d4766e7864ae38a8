"""Helpers for tests that compare or interrupt training runs."""

import itertools
import json
from pathlib import Path

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from mmagri.checkpoint.format import load_checkpoint


def have_equal_weights(first_model, second_model):
    first, second = load_checkpoint(first_model).state_dict, load_checkpoint(second_model).state_dict
    return first.keys() == second.keys() and all(torch.equal(first[key], second[key]) for key in first)


def read_json(*path_segments):
    return json.loads(Path(*path_segments).read_bytes())


def call_before_step(step_number, callback):
    """Return a context manager that calls ``callback(optimizer)`` before this optimizer step, counted from 1."""
    step_numbers = itertools.count(1)

    def count_step(optimizer, args, kwargs):
        if next(step_numbers) == step_number:
            callback(optimizer)

    return register_optimizer_step_pre_hook(count_step)


def raise_interrupt(optimizer):
    raise KeyboardInterrupt
