"""A lesson's prose as HTML. It is read as CommonMark, as in a notebook, and its TeX becomes MathML.

Browsers set MathML themselves, so the site needs no script and no network for it.
"""

from typing import Any

from markdown_it import MarkdownIt
from math_core import LatexToMathML
from mdit_py_plugins.dollarmath import dollarmath_plugin


def mathml_of(tex: str, options: dict[str, Any]) -> str:
    """Raises `LatexError`, which shows the place, for what it cannot set."""
    converter = LatexToMathML(allow_unreliable_rendering=True)
    return converter.convert_with_local_state(tex, displaystyle=options["display_mode"])


_reader = MarkdownIt("commonmark").enable("table").use(dollarmath_plugin, renderer=mathml_of)
# Headings stay Markdown, for mkdocs to list them among the contents.
_reader.add_render_rule("heading_open", lambda _, tokens, at, *rest: f"\n{tokens[at].markup} ")
_reader.add_render_rule("heading_close", lambda *_: "\n\n")


def html_of(markdown: str) -> str:
    return _reader.render(markdown)
