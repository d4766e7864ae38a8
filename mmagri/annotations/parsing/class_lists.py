"""Text files that list class names, such as ``classes.txt`` and ``obj.names``."""

import re
from pathlib import Path

from mmagri.annotations.parsing.documents import LabelError, build_mapping, read_lines, read_text

_CLASS_LIST_NAME = re.compile(
    r'[^.].*\.(names|labels)|_?(predefined_)?(class(es)?|labels?|names)(_?(names|list))?\.txt'
)
_NUMBERED_LINE = re.compile(r'(\d{1,6})(\s*[:=,;]\s*|\s+)([^\d\s].*)')
_HEADING = re.compile(r'(#|//).*|.*:|((class|label|category)[ _]?)?(names?|list)|class(es)?|labels?', re.IGNORECASE)


def is_class_list(path: Path) -> bool:
    """Return whether ``path`` has a conventional name for a class list."""
    return bool(_CLASS_LIST_NAME.fullmatch(path.name.lower()))


def read_class_list(path: Path) -> dict[int, str]:
    """Return the class names in ``path`` by id. Each line is a name, or an id and a name such as ``0: crop``."""
    lines = read_lines(path)
    return _parse_numbered_lines(lines) or dict(enumerate(lines))


def read_class_ids(path: Path) -> dict[int, str]:
    """Like :func:`read_class_list`, but raise LabelError if a comment or title makes the ids ambiguous.

    Labeling tools count such a line as a class, and a person who added it later does not.
    """
    lines = read_lines(path)
    if names_by_id := _parse_numbered_lines(lines):
        return names_by_id
    suspects = [line for line in lines[:1] if _HEADING.fullmatch(line) and len(lines) > 1]
    suspects += [line for line in lines if line.startswith(('# ', '//')) or re.match(r'#[^\W\d]', line)]
    paragraphs = re.split(r'\n\s*\n', read_text(path).strip())
    if len(paragraphs) == 2 and len(lines) > 2 and paragraphs[0].strip() == lines[0] and ' ' in lines[0]:
        suspects.append(lines[0])
    if suspects:
        raise LabelError(
            f'the line {suspects[0]!r:.60} may be a comment or a class, so the ids are ambiguous. Remove it, or number '
            'the classes, as in "0: crop".'
        )
    return dict(enumerate(lines))


def _parse_numbered_lines(lines: list[str]) -> dict[int, str] | None:
    """Return the names by id if every line but a title and the comments has one. ``2 leaves`` alone is a name."""
    lines = [line for line in lines if not line.startswith(('#', '//'))]
    if len(lines) > 2 and not _NUMBERED_LINE.fullmatch(lines[0]) and re.match(r'0\s*[:=,;]', lines[1]):
        del lines[0]
    matches = list(filter(None, map(_NUMBERED_LINE.fullmatch, lines)))
    if len(matches) < len(lines) or not any(int(match[1]) == 0 or match[2].strip() in (':', '=') for match in matches):
        return None
    return build_mapping([(int(match[1]), match[3]) for match in matches])
