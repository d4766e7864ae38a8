"""The results of a training run."""

from typing import Literal

from mmagri.structures.results import Result
from mmagri.structures.results.evaluation import EvaluationResult


class ResolvedMachine(Result):
    """A config's ``machine`` settings with every ``auto`` resolved.

    Attributes:
        device: ``cpu``, ``mps`` or ``cuda:N``.
        precision: The data type of the forward pass.
        micro_batch: The number of images in one forward pass of one process. Gradients are accumulated over a batch.
        workers: The number of data loader processes.
        threads: The number of PyTorch CPU threads.
    """

    device: str
    precision: Literal['float32', 'bfloat16', 'float16']
    micro_batch: int
    workers: int
    threads: int


class TrainResult(EvaluationResult):
    """The scores of a run's checkpoint on the reported split. It is also the run's ``results.json``.

    Attributes:
        format_version: The version of the work dir's files.
        config: The config's name.
        checkpoint: The path of ``model.pth``.
        work_dir: The run's directory.
        epoch: The epoch that the checkpoint is from.
        machine: The resolved ``machine`` settings.
        seconds: The command's duration or the sum of the epochs' durations, which is longer after a resume.
        unlabeled_images: With ``unlabeled``, the number of its images that the run could use.
        unlabeled_duplicates: The number that it excluded as near-duplicates of validation or test images.
        excluded_images: The number of training images that a time budget left no time to decode, if there are any.
    """

    format_version: int
    config: str
    checkpoint: str
    work_dir: str
    epoch: int
    machine: ResolvedMachine
    seconds: float
    unlabeled_images: int | None = None
    unlabeled_duplicates: int | None = None
    excluded_images: int | None = None
