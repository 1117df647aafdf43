"""The `msrf` command. Subcommands are typer functions, found in the entry-point group `msrf_graph.commands`.

Results go to stdout or `-o`, and notes to stderr. Bad input exits with 2, and one line that names the cause.
"""

import sys
import warnings
from collections.abc import Sequence
from typing import Any

import typer
from numba.core import event

from msrf_graph import __version__, registry
from msrf_graph.batches import note
from msrf_graph.errors import Error


class _CompileNotice(event.Listener):
    """Explains the pause of a first run. A kernel that comes from the cache raises no such event."""

    said = False

    def on_start(self, _: Any) -> None:
        if not self.said and _.data["dispatcher"].py_func.__module__.startswith("msrf_"):
            self.said = True
            note("compiling kernels for this machine; they are cached, so this wait comes only once")

    def on_end(self, _: Any) -> None:
        pass


def _app(arguments: Sequence[str]) -> typer.Typer:
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)

    @app.callback()
    def about() -> None:
        """Inference in discrete random fields."""

    named = arguments[0] in registry.entries("commands")  # then no other command needs importing
    commands = (
        {arguments[0]: registry.load("commands", arguments[0])} if named else registry.load_all("commands")
    )
    for name, command in commands.items():
        app.command(name)(command)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if arguments == ["--version"]:
        print(f"msrf-graph {__version__}")
        return 0
    with warnings.catch_warnings(), event.install_listener("numba:compile", _CompileNotice()):
        warnings.showwarning = lambda message, *_, **__: note(f"warning: {message}")
        try:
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
