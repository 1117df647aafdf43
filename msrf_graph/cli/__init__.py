"""The `msrf` command. Subcommands are typer functions, found in the entry-point group `msrf_graph.commands`.

Results go to stdout or `-o`, and notes to stderr. Bad input exits with 2, and one line that names the cause.
"""

import glob
import io
import os
import sys
import warnings
from collections.abc import Sequence

import typer

from msrf_graph import __version__
from msrf_graph.batches import note
from msrf_graph.cli.notice import compile_notice
from msrf_graph.errors import Error
from msrf_graph.extensions import registry
from msrf_graph.kernels import thread_count

_SHELL_EXPANDS_PATTERNS = os.name != "nt"


def _app(arguments: Sequence[str]) -> typer.Typer:
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)

    @app.callback()
    def about() -> None:
        """Inference in discrete random fields."""

    first = arguments[0]
    if first in registry.entries("commands"):  # then no other command needs importing
        commands = {first: registry.load("commands", first)}
    else:
        commands = registry.load_all("commands")
    for name, command in commands.items():
        app.command(name)(command)
    return app


def _write_utf8() -> None:
    """As `-o` does. Windows gives a redirected stream a code page, which lacks most letters."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A file name need not be valid Unicode. A result keeps its bytes, and a note spells them out.
            errors = "surrogateescape" if stream is sys.stdout else "backslashreplace"
            stream.reconfigure(encoding="utf-8", errors=errors)


def _command_line() -> list[str]:
    if _SHELL_EXPANDS_PATTERNS:
        return sys.argv[1:]
    return [name for word in sys.argv[1:] for name in _expanded(word)]


def _expanded(word: str) -> list[str]:
    """The files that match `*` and `?`, which no Windows name contains, or else the word.

    typer's expansion also reads brackets as a pattern, and so would take `a1.png` for `a[1].png`.
    """
    if "*" not in word and "?" not in word:
        return [word]
    return sorted(glob.glob(word.replace("[", "[[]"))) or [word]


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, by default this process's own, and return its exit status."""
    if arguments is None:
        _write_utf8()
        arguments = _command_line()
    arguments = list(arguments) or ["--help"]
    if arguments == ["--version"]:
        print(f"msrf-graph {__version__}")
        return 0
    with warnings.catch_warnings(), compile_notice():
        warnings.showwarning = lambda message, *_, **__: note(f"warning: {message}")
        try:
            if "MSRF_THREADS" in os.environ:
                thread_count()  # a bad value is refused here, and not blamed on each file of a batch
            return _app(arguments)(arguments, prog_name="msrf", standalone_mode=False) or 0
        except Error as error:
            note(error)
        except OSError as error:
            note(f"{error.filename}: {error.strerror}" if error.filename else error)
        except MemoryError as error:
            note(f"out of memory: {error}")
        except Exception as error:
            if not hasattr(error, "format_message"):  # a usage error, whose class typer does not export
                raise
            note(error.format_message())
    return 2
