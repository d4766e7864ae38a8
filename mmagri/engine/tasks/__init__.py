"""Training tasks. A task defines the losses, any auxiliary modules and the model to deploy."""

from mmagri.engine.tasks.base import TASKS, TrainingTask, build_task
from mmagri.engine.tasks.detection import DetectionTask
from mmagri.engine.tasks.distillation import DistillationTask

__all__ = ['TASKS', 'DetectionTask', 'DistillationTask', 'TrainingTask', 'build_task']
