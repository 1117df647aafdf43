"""`make bench` rewrites docs/benchmarks.md table by table."""

from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
PAGE = """Before.
<!-- table: a -->
old a
<!-- end: a -->
Between.
<!-- table: b -->
old b
<!-- end: b -->
After.
"""
SCRIPT = """
import sys
from report import finish, goal, note, row, table

table("size")
row(len(sys.argv))
if "--crash" in sys.argv:
    raise ValueError
if "--note" in sys.argv:
    note(r"A \\1 note.")
goal("speed", "--slow" not in sys.argv)
finish()
"""


@pytest.fixture
def page(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    import page

    return page


@pytest.fixture
def rerun(page, monkeypatch, tmp_path):
    """Runs the given tables of a small page, and returns the exit status."""
    (tmp_path / "page.md").write_text(PAGE)
    (tmp_path / "script.py").write_text(SCRIPT)
    monkeypatch.setenv("PYTHONPATH", str(BENCHMARKS))
    monkeypatch.setattr(page, "HERE", tmp_path)
    monkeypatch.setattr(page, "PAGE", tmp_path / "page.md")
    monkeypatch.setattr(page, "RECEIPTS", tmp_path / "receipts")
    monkeypatch.setattr(page, "LIBRARY", ())
    monkeypatch.setattr(page, "processor", lambda: "an abacus")
    monkeypatch.setattr(page, "cpu_count", lambda: 2)

    def run(resume=False, **tables):
        monkeypatch.setattr(page, "TABLES", tables)
        return page.regenerate(list(tables), {}, resume)

    return run


def test_the_markers_and_the_catalogue_agree(page):
    text = page.PAGE.read_text("utf-8")
    assert list(page.blocks()) == list(page.TABLES)
    assert text.count("<!-- table:") == text.count("<!-- end:") == len(page.TABLES)
    for table in page.TABLES.values():
        assert (BENCHMARKS / table.command.split()[0]).is_file()


def test_only_the_named_table_is_rewritten(page, rerun):
    assert rerun(b=page.Table("script.py --note", one_thread=True)) == 0
    caption = "*`MSRF_THREADS=1 python benchmarks/script.py --note`, on 2 cores of an abacus.*"
    block = f"\n{caption}\n\n| size |\n|---|\n| 2 |\n\nA \\1 note.\n"
    assert page.PAGE.read_text() == PAGE.replace("old b", block)


def test_a_crash_keeps_its_table_and_a_missed_goal_does_not(page, rerun, capsys):
    assert rerun(a=page.Table("script.py --crash"), b=page.Table("script.py --slow")) == 1
    assert page.blocks()["a"] == "old a"
    assert page.blocks()["b"].endswith("| 2 |\n\nMissed: speed.")
    crash, miss = capsys.readouterr().out.splitlines()[-2:]
    assert crash.startswith("a FAILED")
    assert miss == "b missed: speed."


def test_variants_make_one_table(page, rerun):
    assert rerun(a=page.Table("script.py", variants=("", "--slow --note"))) == 1
    assert page.blocks()["a"].split("\n\n")[1:] == [
        "| Options | size |\n|---|---|\n| none | 1 |\n| `--slow --note` | 3 |",
        "With options `--slow --note`: A \\1 note.",
        "Missed: with options `--slow --note`, speed.",
    ]


def test_resuming_skips_a_table_until_its_source_changes(page, rerun, capsys):
    slow = page.Table("script.py --slow")
    rerun(a=slow)
    capsys.readouterr()
    assert rerun(resume=True, a=slow) == 1
    assert "| size |" not in capsys.readouterr().out
    (page.HERE / "script.py").write_text(SCRIPT.replace("size", "length"))
    rerun(resume=True, a=slow)
    assert "| length |" in page.blocks()["a"]
