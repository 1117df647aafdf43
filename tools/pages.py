"""mkdocs hooks: a page and a notebook for each lesson and for its solutions."""

import re
from collections.abc import Iterator
from pathlib import Path

import nbformat
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

from lessons import LESSONS, ROOT, notebook_of, solutions_of
from typesetting import html_of

# From a page of the manual. Such a link works in the repository, and on the site leads to the lesson's page.
_LINK_TO_LESSON = re.compile(r"\]\(\.\./(tutorials/(?:solutions/)?\d\d_\w+)\.py\)")


def on_config(config: MkDocsConfig) -> None:
    course = next(section["Course"] for section in config.nav or [] if "Course" in section)
    course.extend(_address(lesson, ".md") for lesson in LESSONS)


def on_files(files: Files, config: MkDocsConfig) -> None:
    for lesson in LESSONS:
        page = f"{lesson.stem}.md"
        for path, other in (
            (lesson, f"[Solutions](solutions/{page})"),
            (solutions_of(lesson), f"[The lesson](../{page})"),
        ):
            notebook = notebook_of(path)
            links = f"[Download as a notebook]({path.stem}.ipynb){{download}} \N{MIDDLE DOT} {other}"
            title, _, rest = "\n\n".join(blocks_of(notebook)).strip().partition("\n")
            contents = {
                ".md": f"{title}\n\n{links}\n\n{rest}\n\n{links}",
                ".ipynb": nbformat.writes(notebook),
            }
            for suffix, content in contents.items():
                files.append(File.generated(config, _address(path, suffix), content=content))


def on_page_markdown(markdown: str, **_: object) -> str:
    return _LINK_TO_LESSON.sub(r"](\1.md)", markdown)


def _address(path: Path, suffix: str) -> str:
    return path.relative_to(ROOT).with_suffix(suffix).as_posix()


def blocks_of(notebook: nbformat.NotebookNode) -> Iterator[str]:
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            yield html_of(cell.source)
            continue
        yield _fenced(cell.source, "python")
        for output in cell.outputs:
            forms = output.get("data") or {"text/plain": output.text}
            if "image/png" in forms:
                picture = f"data:image/png;base64,{forms['image/png']}"
                yield f'<div class="shown"><img src="{picture}" alt="What the code above draws"></div>'
            elif "text/html" in forms:
                yield f'<div class="shown">{forms["text/html"]}</div>'
            else:
                yield _fenced(forms["text/plain"].rstrip(), "text")


def _fenced(text: str, language: str) -> str:
    """The fence is longer than any run of backticks within, so that the text stays text."""
    fence = "```" + max(re.findall("`+", text), key=len, default="")
    return f"{fence}{language}\n{text}\n{fence}"
