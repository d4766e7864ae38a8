"""The classes to spray and to protect. Neither has a default."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from mmagri.core.errors import ConfigError
from mmagri.structures.classes import match_classes
from mmagri.structures.detections import Detections

type ClassNames = str | Sequence[str]


def resolve_score_threshold(score: float | None, default: float) -> float:
    """Validate the user's ``score``, or return ``default`` if it is None."""
    if score is not None and not 0 < score <= 1:
        raise ConfigError(f'--score must be above 0 and at most 1, got {score}.')
    return default if score is None else score


@dataclass(frozen=True)
class Targets:
    """Target and protected classes, each with a score threshold.

    Attributes:
        target: Classes to spray.
        protect: Classes that must not be sprayed.
        target_score: Minimum score of a target; the lowest one if the classes differ.
        model_score: The model's own threshold; the highest one of the protected classes if they differ.
        class_thresholds: Replaces ``target_score`` or ``model_score`` for the classes that it names.
    """

    target: tuple[str, ...]
    protect: tuple[str, ...]
    target_score: float
    model_score: float
    class_thresholds: Mapping[str, float] = field(default_factory=dict)

    @classmethod
    def from_names(
        cls,
        target: ClassNames,
        protect: ClassNames,
        classes: Sequence[str],
        threshold: float | Mapping[str, float],
        score: float | None = None,
        owner: str = 'the model',
    ) -> Self:
        """Match the user's class names against ``classes``.

        Args:
            target: Classes to spray; at least one.
            protect: Classes to protect.
            classes: The valid class names.
            threshold: The model's score threshold, or that of each class.
            score: Overrides ``threshold`` for targets. See :attr:`protect_score`.
            owner: The origin of ``classes``, for error messages.
        """
        target_names, protected_names = (
            tuple(
                classes[index]
                for index in match_classes([names] if isinstance(names, str) else names, classes, flag, owner)
            )
            for names, flag in ((target, '--target'), (protect, '--protect'))
        )
        if not target_names:
            raise ConfigError(f'--target is required: name the classes to spray. Those of {owner} are {list(classes)}.')
        if conflicts := sorted(set(target_names) & set(protected_names)):
            raise ConfigError(f'Class {conflicts[0]!r} is in both --target and --protect. Remove it from one.')
        if not isinstance(threshold, Mapping):
            threshold = dict.fromkeys(classes, threshold)
        targets = cls(
            target_names,
            protected_names,
            min(threshold[name] for name in target_names),
            max(threshold[name] for name in protected_names or target_names),
            {name: threshold[name] for name in target_names + protected_names},
        )
        return targets if score is None else targets.with_target_score(resolve_score_threshold(score, 0))

    def with_target_score(self, score: float) -> Self:
        """Return a copy in which ``score`` is the threshold of every target class."""
        protected_thresholds = {name: self.class_thresholds.get(name, self.model_score) for name in self.protect}
        return replace(self, target_score=score, class_thresholds=protected_thresholds)

    def _get_threshold(self, name: str) -> float:
        if name in self.protect:
            return min(self.target_score, self.class_thresholds.get(name, self.model_score))
        return self.class_thresholds.get(name, self.target_score)

    @property
    def protect_score(self) -> float:
        """Minimum score of a protected plant. Lowering the targets' lowers it too, but raising theirs does not."""
        return min(self.target_score, self.model_score, *map(self._get_threshold, self.protect))

    @property
    def min_score(self) -> float:
        """The threshold at which to run the model."""
        return self.protect_score if self.protect else self.target_score

    def compute_masks(self, detections: Detections) -> tuple[np.ndarray, np.ndarray]:
        """Return the (N,) boolean masks of the targets and of the protected plants among N ``detections``."""
        thresholds = np.array([self._get_threshold(name) for name in detections.classes], detections.scores.dtype)
        is_confident = detections.scores >= thresholds[detections.labels]
        is_target, is_protected = (
            np.array([name in names for name in detections.classes], bool)[detections.labels] & is_confident
            for names in (self.target, self.protect)
        )
        return is_target, is_protected
