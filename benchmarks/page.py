"""Reruns the tables of docs/benchmarks.md, and writes each between its markers as soon as it is done.

A table whose script fails stays as it was. Exits with 1 if one fails, or misses a goal.
"""

import argparse
import hashlib
import os
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path

from catalogue import TABLES, Table
from joblib import cpu_count
from llvmlite.binding import get_host_cpu_name
from report import MISSED

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
PAGE = ROOT / "docs/benchmarks.md"
RECEIPTS = ROOT / "build/bench"  # for each table, a hash of its text and of the source that gave it
LIBRARY = ROOT / "msrf_graph", ROOT / "plugins"
BLOCK = re.compile(r"^<!-- table: (\S+) -->\n(.*?)^<!-- end: \1 -->$", re.DOTALL | re.MULTILINE)


class Failed(Exception):
    """A script gave no figures that can be published."""


def blocks() -> dict[str, str]:
    return {name: text.strip() for name, text in BLOCK.findall(PAGE.read_text("utf-8"))}


def splice(name: str, text: str) -> None:
    page = PAGE.read_text("utf-8")
    (block,) = (match for match in BLOCK.finditer(page) if match[1] == name)
    draft = PAGE.with_suffix(f".{name}.tmp")
    draft.write_text(f"{page[: block.start(2)]}\n{text}\n\n{page[block.end(2) :]}", "utf-8")
    draft.replace(PAGE)


def missed_in(text: str) -> str:
    last_line = text.rpartition("\n")[2]
    return last_line.removeprefix(MISSED) if last_line.startswith(MISSED) else ""


def run(command: str, one_thread: bool, places: dict[str, str]) -> str:
    """What a script prints, which is shown as it comes."""
    script, *options = (places.get(word, word) for word in shlex.split(command))
    # The times are those of compiled kernels and cached bytecode, whatever the shell has set.
    settings = {
        "MSRF_INTERPRET": "0",
        "PYTHONDONTWRITEBYTECODE": "",
        "MSRF_THREADS": "1" if one_thread else "",
    }
    arguments = [sys.executable, HERE / script, *options]
    lines = []
    with subprocess.Popen(arguments, env=os.environ | settings, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout:
            print(line, end="", flush=True)
            lines.append(line)
    text = "".join(lines).strip()
    if process.returncode != (1 if missed_in(text) else 0):
        raise Failed(f"`{command}` exited with {process.returncode}")
    if not text:
        raise Failed(f"`{command}` printed nothing")
    return text


def stacked(outputs: dict[str, str]) -> str:
    """One table from that of each variant, whose options go into a first column, and before its notes."""
    headings = set()
    rows = []
    notes = []
    missed = []
    for options, text in outputs.items():
        label = f"`{options}`" if options else "none"
        own_table, *paragraphs = text.split("\n\n")
        if not own_table.startswith("|"):
            raise Failed(f"the output with options {label} does not open with a table")
        heading, rule, *own_rows = own_table.splitlines()
        headings.add(f"| Options {heading}\n|---{rule}")
        rows += [f"| {label} {row}" for row in own_rows]
        if missed_in(text):
            missed.append(f"with options {label}, {missed_in(paragraphs.pop())}")
        notes += [f"With options {label}: {paragraph}" for paragraph in paragraphs]
    if len(headings) > 1:
        raise Failed("its variants print different columns")
    if missed:
        notes.append(MISSED + " Also ".join(missed))
    return "\n\n".join(["\n".join([*headings, *rows]), *notes])


def processor() -> str:
    """With its design, since a virtual machine gives many generations one name."""
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    design = get_host_cpu_name().replace("znver", "Zen ")
    return f"{found[1]} ({design})" if found else design


def caption(table: Table, machine: str) -> str:
    setting = "MSRF_THREADS=1 " if table.one_thread else ""
    return f"*`{setting}python benchmarks/{table.command}`, on {machine}.*"


def measured(table: Table, places: dict[str, str]) -> str:
    outputs = {
        options: run(f"{table.command} {options}".strip(), table.one_thread, places)
        for options in table.variants or [""]
    }
    figures = stacked(outputs) if table.variants else outputs[""]
    return f"{caption(table, f'{cpu_count()} cores of {processor()}')}\n\n{figures}"


def source_hash() -> str:
    """Of the library, its models and the scripts. A commit that changes only the page leaves it alone."""
    paths = [
        path for folder in (*LIBRARY, HERE) for path in folder.rglob("*") if path.suffix in (".py", ".npz")
    ]
    contents = [path.read_bytes() for path in sorted(paths) if path.name != "catalogue.py"]
    return hashlib.sha256(b"".join(contents)).hexdigest()


def receipt(name: str, source: str) -> str:
    return hashlib.sha256(f"{source}{TABLES[name]}{blocks()[name]}".encode()).hexdigest()


def cached_kernels() -> set[Path]:
    return {path for folder in LIBRARY for path in folder.rglob("*.kernel")}


def regenerate(names: list[str], places: dict[str, str], resume: bool) -> int:
    RECEIPTS.mkdir(parents=True, exist_ok=True)
    faults = []
    remarks = []
    for name in names:
        source = source_hash()
        kept = RECEIPTS / name
        if resume and kept.exists() and kept.read_text() == receipt(name, source):
            print(f"== {name}: already from this source")
        else:
            print(f"== {name}, from {time.strftime('%H:%M')}", flush=True)
            kernels = cached_kernels()
            try:
                splice(name, measured(TABLES[name], places))
            except Failed as failure:
                faults.append(f"{name} FAILED, and is left as it was: {failure}")
                print(faults[-1])
                continue
            kept.write_text(receipt(name, source))
            if cached_kernels() - kernels:
                remarks.append(f"{name} compiled kernels. Run it again if that may have been timed.")
        if missed := missed_in(blocks()[name]):
            faults.append(f"{name} missed: {missed}")
    print("", *remarks, *faults, sep="\n")
    return 1 if faults else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"in place of all: {', '.join(TABLES)}")
    parser.add_argument("--data", required=True)
    parser.add_argument("--pgmax-python", default=sys.executable, help="the Python of PGMax's environment")
    parser.add_argument("--ck-python", default=sys.executable, help="that of compiled-knowledge's")
    parser.add_argument("--resume", action="store_true", help="skip the tables that this source has given")
    options = parser.parse_args()
    names = options.names or list(TABLES)
    for name in names:
        if name not in TABLES:
            parser.error(f"there is no table {name!r}, only {', '.join(TABLES)}")
        if name not in blocks():
            parser.error(f"{PAGE.name} has no markers for {name!r}")
        if "DIR" in TABLES[name].command.split() and not Path(options.data).is_dir():
            parser.error(f"{name!r} needs data, and {options.data} is not a folder")
    places = {"DIR": options.data, "PGMAX_PYTHON": options.pgmax_python, "CK_PYTHON": options.ck_python}
    return regenerate(names, places, options.resume)


if __name__ == "__main__":
    sys.exit(main())
