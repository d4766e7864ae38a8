"""Recognize the augmentations of one source image by their file names, however much their pixels differ."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import PurePosixPath

_EXTENSION = r'(?:jpe?g|png|bmp|tiff?|webp|avif|heic)'
_OPERATION = (
    r'(?:aug(?:mented)?|[hv]?flip(?:ped)?(?:[_-]?(?:h|v|lr|ud))?|mirror(?:ed)?|rot(?:ated?)?|blur(?:red)?|nois[ey]'
    r'|bright(?:ness)?|copy)'
)
_TOOL_PATTERNS = (
    re.compile(rf'(.+?)(?:_{_EXTENSION})?[._-]rf[._-][\da-f]{{32}}.*'),  # Roboflow, also after a second export
    re.compile(rf'.*?_original_(.+)\.{_EXTENSION}_[\da-f-]{{36}}'),  # Augmentor
)
# "aug" may also be the month, so these count only if the source image is present.
_SCRIPT_PATTERNS = (
    re.compile(rf'(.+?)(?:[ _-]+{_OPERATION}(?:[_-]?\d+)?)+'),
    re.compile(rf'{_OPERATION}_(?:\d+_)?(.+)'),
)
_MAX_AUGMENTATIONS = 100  # more files than this are different uploads with one name, such as image.jpg


def group_by_source(names: Iterable[str]) -> dict[str, str]:
    """Return the source's file stem for each of the image ``names`` that is an augmentation or the source of one."""
    stem_by_name = {name: PurePosixPath(name).stem.casefold() for name in names}
    names_by_stem, names_by_source = defaultdict(list), defaultdict(list)
    for name, stem in stem_by_name.items():
        names_by_stem[stem].append(name)
    for name, stem in stem_by_name.items():
        sources = [match[1] for pattern in _TOOL_PATTERNS if (match := pattern.fullmatch(stem))] or [
            match[1]
            for pattern in _SCRIPT_PATTERNS
            if (match := pattern.fullmatch(stem)) and len(names_by_stem.get(match[1], ())) == 1
        ]
        if sources:
            names_by_source[sources[0]].append(name)
    source_by_name: dict[str, str] = {}
    for source, augmented_names in names_by_source.items():
        if len(augmented_names) <= _MAX_AUGMENTATIONS:
            originals = names_by_stem[source] if len(names_by_stem[source]) == 1 else []
            source_by_name |= dict.fromkeys((*originals, *augmented_names), source)
    return source_by_name
