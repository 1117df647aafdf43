"""What the commands on images share: their options, and the loop over a batch of files."""

import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self, TypeVar

import typer

import msrf_graph as mg
from msrf_graph import batches, files
from msrf_imaging.batch.journal import Journal
from msrf_imaging.reading.files import File

Result = TypeVar("Result")

Output = Annotated[
    Path | None, typer.Option("-o", "--output", metavar="FILE", help="Write here, not to stdout.")
]
Seed = Annotated[int, typer.Option(min=0, help="For the backends that draw random numbers.")]
Backend = Annotated[str | None, typer.Option(metavar="NAME", help="Solves the field; see `msrf plugins`.")]
Picture = Annotated[Path, typer.Option("-o", "--output", metavar="FILE.png", help="Or .svg, or .pdf.")]
Jobs = Annotated[int, typer.Option(min=1, help="Processes to work in.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Work on this Dask cluster.")]
Resume = Annotated[bool, typer.Option("--resume", help="Skip what an interrupted run finished.")]


class Task(NamedTuple):
    """A file to work on."""

    path: str
    key: str  # in the journal
    targets: Sequence[Path | None] = ()  # for its pictures

    def lacks_a_picture(self) -> bool:
        return any(target and not target.exists() for target in self.targets)


class Done(NamedTuple):
    """What came of a task."""

    text: str  # its lines of output
    pictures: Sequence[bytes | None]  # one for each target
    facts: Any  # what else the command wants to know at its end, of the types that JSON has


class Batch:
    """A command's work on many files. A bad file is named, the rest are finished, and the exit is 1."""

    def __init__(self, jobs: int, scheduler: str | None, resume: bool = False) -> None:
        self.resume = resume
        self.failed = False
        self._workers = batches.workers(jobs, scheduler)
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        self._stack.enter_context(self._workers)
        return self

    def __exit__(self, kind: Any, *details: Any) -> None:
        self._stack.close()
        if self.failed and kind is None:
            raise typer.Exit(1)

    def each(
        self, work: Callable[[File], Result], paths: Sequence[str], title: str
    ) -> Iterator[tuple[int, Result]]:
        """(index, work(file)) for each good file, in order. Files are read here, and sent to the workers."""
        contents = map(partial(_attempt, File.read), paths)
        guarded = partial(_attempt, partial(_with_warnings, work))
        results = batches.spread(guarded, contents, if_fatal=_blame)
        for index, result in enumerate(batches.progress(results, len(paths), title)):
            if isinstance(result, mg.Error):
                self.reject(result)
                continue
            value, caught = result
            for warning in caught:
                warnings.warn(warning, stacklevel=1)
            yield index, value

    def reject(self, complaint: object) -> None:
        """Name a bad file. The batch goes on, and its exit will be 1."""
        self.failed = True
        batches.note(complaint)

    def write_each(
        self,
        work: Callable[[File], tuple[str, bytes | None]],
        paths: Sequence[str],
        targets: Sequence[Path | None],
        output: Path | None,
        settings: object,
        title: str,
        header: str = "",
    ) -> None:
        """`work` gives a file's lines of output, and its picture for `targets`."""
        with Journal(output, settings, self.resume) as journal:
            if not output:
                sys.stdout.write(header)
            tasks = [Task(path, journal.key(path), [target]) for path, target in zip(paths, targets)]
            self.record_each(partial(_with_one_picture, work), tasks, journal, title, output, header)

    def record_each(
        self,
        work: Callable[[File], Done],
        tasks: Sequence[Task],
        journal: Journal,
        title: str,
        output: Path | None = None,
        header: str = "",
    ) -> list[Any]:
        """Do and write what the journal lacks. Gives every task's `facts`, or None where its file was bad."""
        waiting = [task for task in tasks if task.key not in journal.done or task.lacks_a_picture()]
        try:
            for at, done in self.each(work, [task.path for task in waiting], title):
                for picture, target in zip(done.pictures, waiting[at].targets):
                    if picture and target:
                        files.write_bytes(target, picture)
                if not output:
                    print(done.text, end="", flush=True)
                journal.add(waiting[at].key, (done.text if output else "", done.facts))
        finally:
            texts = [journal.done[task.key][0] for task in tasks if task.key in journal.done]
            if output and texts:
                files.write_text(output, header + "".join(texts))
        return [journal.done[task.key][1] if task.key in journal.done else None for task in tasks]


def _with_one_picture(work: Callable[[File], tuple[str, bytes | None]], file: File) -> Done:
    text, picture = work(file)
    return Done(text, [picture], None)


def _attempt(work: Callable[[Any], Result], given: File | str | mg.Error) -> Result | mg.Error:
    if isinstance(given, mg.Error):
        return given
    path = given.path if isinstance(given, File) else given
    try:
        return work(given)
    except mg.Unsupported:  # no file is to blame
        raise
    except Exception as error:  # whatever one file causes, the others are still done
        cause = _cause(error).removeprefix(f"{path}: ")
        return mg.Error(f"{path}: {cause}")


def _with_warnings(work: Callable[[File], Result], file: File) -> tuple[Result, list[Any]]:
    """A worker's stderr may be on another machine, so its warnings go back with its result."""
    with warnings.catch_warnings(record=True) as caught:
        return work(file), [each.message for each in caught]


def _blame(given: File | mg.Error, death: batches.WorkerDied) -> mg.Error:
    if isinstance(given, mg.Error):  # it could not even be read
        return given
    return mg.Error(f"{given.path}: {death}")


def _cause(error: Exception) -> str:
    if isinstance(error, mg.Error):
        return str(error)
    if isinstance(error, OSError):
        return error.strerror or str(error)
    if isinstance(error, MemoryError):
        return "out of memory"
    return f"unexpected {type(error).__name__}: {error}"


def targets_in(
    folder: Path | None, paths: Sequence[str], inputs: Iterable[files.PathLike | None] = ()
) -> Sequence[Path | None]:
    """FOLDER/STEM.png for each path, or STEM-2.png and so on where stems repeat. Makes and checks them."""
    if folder is None:
        return [None] * len(paths)
    stems = {Path(path).stem.casefold() for path in paths}
    taken: set[str] = set()
    targets = []
    for path in paths:
        name = Path(path).stem
        number = 1
        while name.casefold() in taken or (number > 1 and name.casefold() in stems):
            number += 1
            name = f"{Path(path).stem}-{number}"
        taken.add(name.casefold())
        targets.append(folder / f"{name}.png")
    folder.mkdir(parents=True, exist_ok=True)
    files.check_outputs(targets, [*paths, *inputs])
    return targets
