"""A report that is built once and rendered as a self-contained HTML page or as Markdown. All text is escaped."""

import base64
from collections.abc import Sequence
from html import escape
from pathlib import Path
from string.templatelib import Template

from mmagri.io.files import write_atomically
from mmagri.io.tables import escape_markdown, find_numeric_columns, format_table

_STYLE = t"""
body {{ font: 15px/1.5 system-ui, sans-serif; color: #1c2321; background: #fff; max-width: 1200px; margin: 2em auto;
  padding: 0 1em; overflow-wrap: break-word }}
h1 {{ font-size: 1.6em }} h2 {{ font-size: 1.2em; margin-top: 1.8em; border-bottom: 1px solid #d5dbd8 }}
p, li {{ max-width: 60em }} .warning {{ background: #fff6dd; border-left: 4px solid #d99a00; padding: .5em .8em }}
.table {{ overflow-x: auto }} table {{ border-collapse: collapse; font-variant-numeric: tabular-nums }}
th, td {{ padding: .3em .7em; border-bottom: 1px solid #e3e7e5; text-align: left }} th {{ background: #f1f4f2 }}
.number {{ text-align: right }} td.number {{ white-space: nowrap }}
figure {{ margin: 1em 0 }} img {{ max-width: 100% }} figcaption {{ color: #55615c; font-size: .9em }}
"""


def write_text_file(path: Path, text: str) -> None:
    """Write ``text`` to ``path`` atomically, as UTF-8 with LF line endings."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding='utf-8', errors='backslashreplace', newline='\n')


def _render_html(value: object) -> str:
    """Render a template string or a list of them. Every other interpolated value is escaped."""
    if isinstance(value, Template):
        return ''.join(item if isinstance(item, str) else _render_html(item.value) for item in value)
    return ''.join(map(_render_html, value)) if isinstance(value, list) else escape(str(value))


class ReportDocument:
    """A sequence of headings, paragraphs, tables and images.

    Args:
        title: The top-level heading.
        directory: The directory to save the report in. It must contain the image files, at any depth.
    """

    def __init__(self, title: str, directory: Path) -> None:
        self.title, self.directory = title, directory
        self._blocks = [(t'<h1>{title}</h1>', f'# {escape_markdown(title)}')]  # (HTML, Markdown)

    def add_heading(self, text: str) -> None:
        """Start a section."""
        self._blocks.append((t'<h2>{text}</h2>', f'## {escape_markdown(text)}'))

    def add_paragraph(self, text: str) -> None:
        """Add a paragraph, unless ``text`` is empty."""
        if text:
            self._blocks.append((t'<p>{text}</p>', escape_markdown(text)))

    def add_warning(self, text: str) -> None:
        """Add a highlighted warning."""
        self._blocks.append((t'<p class="warning">{text}</p>', f'> {escape_markdown(text)}'))

    def add_table(self, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        """Add a table. Numeric columns are right-aligned."""
        cells = [[str(cell) for cell in row] for row in (header, *rows)]
        attributes = [t' class="number"' if is_numeric else t'' for is_numeric in find_numeric_columns(cells)]
        html_rows = [
            [t'<{tag}{attribute}>{cell}</{tag}>' for cell, attribute in zip(row, attributes, strict=True)]
            for tag, row in zip(['th'] + ['td'] * len(rows), cells, strict=True)
        ]
        body = [t'<tr>{row}</tr>\n' for row in html_rows]
        self._blocks.append(
            (t'<div class="table"><table>\n{body}</table></div>', format_table(header, rows, 'markdown'))
        )

    def add_image(self, path: Path, caption: str) -> None:
        """Add a PNG or JPEG file, which the HTML embeds and the Markdown links to."""
        media_type = 'image/png' if path.suffix == '.png' else 'image/jpeg'
        url = f'data:{media_type};base64,{base64.b64encode(path.read_bytes()).decode()}'
        html = t'<figure><img src="{url}" alt="{caption}"><figcaption>{caption}</figcaption></figure>'
        link = f'![{path.stem}]({path.relative_to(self.directory).as_posix()})'
        self._blocks.append((html, f'{link}\n\n{escape_markdown(caption)}'))

    def to_markdown(self) -> str:
        """Return the report as Markdown."""
        return '\n\n'.join(markdown for _, markdown in self._blocks) + '\n'

    def save_html(self) -> Path:
        """Write ``report.html`` and return its path."""
        body = [t'{html}\n' for html, _ in self._blocks]
        page = (
            t'<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
            t'<meta name="viewport" content="width=device-width, initial-scale=1">'
            t'<title>{self.title}</title><style>{_STYLE}</style></head><body>\n{body}</body></html>\n'
        )
        write_text_file(path := self.directory / 'report.html', _render_html(page))
        return path
