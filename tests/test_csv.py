"""`msrf predict` and `msrf fit`, on CSV files as people and spreadsheets save them."""

import csv
import gzip
import io
import math
from pathlib import Path

import networkx as nx
import pytest
from test_frames import lawn

import msrf_graph as mg
from msrf_graph.formats import csv_arcs, csv_rows

CLEAN = "id,rain,sprinkler,wet\np,yes,no,yes\nq,,,yes\nr,no,no,no\n"


@pytest.fixture
def predict(cli):
    """Runs `msrf predict` for the rain, on a file with this text."""
    mg.write(lawn(), "lawn.bif")

    def run(text, *options, name="data.csv"):
        Path(name).write_bytes(text.encode() if isinstance(text, str) else text)
        return cli("predict", "lawn.bif", name, "rain", *options)

    return run


def table(text):
    return list(csv.reader(io.StringIO(text)))


def test_predict_keeps_the_ids_and_the_label(predict):
    code, out, err = predict(CLEAN)
    header, *rows = table(out)
    assert (code, err) == (0, "msrf: solved by markov-blanket, exact\n")
    assert header == ["id", "rain", "predicted rain", "P(rain=no)", "P(rain=yes)", "note"]
    assert [row[:3] for row in rows] == [["p", "yes", "yes"], ["q", "", "no"], ["r", "no", "no"]]
    assert [float(row[4]) for row in rows] == pytest.approx([1, 0.1638 / 0.4518, 0.036 / 0.516])


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("yes", '"yes"').replace("wet", '"wet"'),
        CLEAN.replace(",", ", ").replace("\n", " \n"),
        CLEAN.replace("\n", ",,\n") + ",,,,,\n\n",
        "Lawns, 2026\n\n" + CLEAN.replace("\nq", "\n\nq").strip(),
    ],
    ids=["windows", "cr", "semicolons", "tabs", "quotes", "spaces", "empty-edges", "title"],
)
def test_a_spreadsheets_file_reads_as_the_clean_one(predict, text):
    assert predict(text) == predict(CLEAN)


def test_parts_and_gzip_change_nothing(predict, monkeypatch):
    whole = predict(CLEAN)[1]
    monkeypatch.setattr(csv_rows, "_ROWS_AT_ONCE", 2)
    predict(gzip.compress(CLEAN.encode()), "-o", "out.csv.gz", name="data.csv.gz")
    assert gzip.decompress(Path("out.csv.gz").read_bytes()).decode() == whole


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is empty"),
        ("yes,no\nno,no\n", "needs a header that names nodes"),
        ("wet,wet\nno,no\n", "two columns are named 'wet'"),
        ("wet,sprinklr\nno,no\n", "column 'sprinklr' is no node"),
        ("sprinkler,wet\nno,no\nno\n", "line 3 has 1 cells, and the header has 2"),
        ("sprinkler,wet\nno,no,no\n", "line 2 has 3 cells"),
        ('sprinkler,wet,id\nno,no,"p\nno,no,q\n', "line 2: unexpected end of data"),
        (
            'id,sprinkler,wet\n"two\nlines",no,no\nq,no,?\n',
            "line 4, column 'wet': node 'wet' has no state '?'",
        ),
        ("wet\nn\xf6\n".encode("latin-1"), "not UTF-8"),
        ("wet\n" + "," * 2000, "a line is longer than the limit"),
    ],
    ids=range(10),
)
def test_a_bad_file_is_refused_and_nothing_is_written(predict, monkeypatch, text, cause):
    monkeypatch.setattr(csv_rows, "_ROWS_AT_ONCE", 1)
    monkeypatch.setattr(csv_rows, "MAX_LINE", 1000)
    Path("out.csv").write_text("before")
    for options in ([], ["-o", "out.csv"]):
        code, out, err = predict(text, *options)
        assert (code, out) == (2, "")
        assert err.startswith("msrf: data.csv: ")
        assert cause in err
    assert Path("out.csv").read_text() == "before"
    assert len(list(Path().iterdir())) == 3


def test_an_input_is_never_overwritten(predict):
    assert "is an input" in predict(CLEAN, "-o", "data.csv")[2]
    assert Path("data.csv").read_text() == CLEAN


def test_missing_cells_and_ignored_columns(predict):
    assert predict(CLEAN.replace(",,,", ",,?,"), "--missing", "?") == predict(CLEAN)
    out = predict("sprinkler,wet\nno,no\n,\nno,no\n", "--ignore", "wet")[1]
    assert [row[:1] + row[3:4] for row in table(out)[1:]] == [
        ["no", "0.2727272727"],
        ["", "0.2"],
        ["no", "0.2727272727"],
    ]


@pytest.mark.filterwarnings("default::msrf_graph.DataWarning")
def test_an_impossible_row_is_marked(cli):
    mg.write(nx.compose(lawn(), coin()), "m.bif")
    Path("d.csv").write_text("rain,sprinkler,wet\nno,no,no\nno,no,yes\n")
    code, out, err = cli("predict m.bif d.csv coin")
    assert (code, table(out)[2]) == (0, ["", "", "", "impossible"])
    assert "impossible in 1 of 2 rows" in err
    assert "the first is line 3" in err


def coin(states=("heads", "tails")):
    graph = nx.Graph()
    graph.add_node("coin", states=states, cost=[-math.log(0.75), -math.log(0.25)])
    return graph


@pytest.mark.parametrize("name", ["m.msrf", "m.uai"])
def test_names_stay_text(cli, name):
    graph = coin(["=1+1", "NA"])
    graph.add_node("pain", states=["None", "True"])
    mg.add_factor(graph, mg.CPT([[1, 0], [0, 1]]), ["coin", "pain"])
    mg.write(graph, name)
    Path("d.csv").write_text('@id,pain\n007,None\n"=A1,B1",TRUE\n-5,\n')
    assert [row[:2] for row in table(cli(f"predict {name} d.csv coin")[1])] == [
        ["'@id", "predicted coin"],
        ["007", "'=1+1"],
        ["'=A1,B1", "NA"],
        ["-5", "'=1+1"],
    ]


def test_the_nodes_of_a_uai_file_are_numbers(cli):
    Path("m.uai").write_text("BAYES 2 2 2 2 1 0 2 0 1 2 .5 .5 4 .9 .1 .3 .7")
    Path("d.csv").write_text("id,1\n0,1.0\n1,0\n")
    assert [row[:3] for row in table(cli("predict m.uai d.csv 0")[1])[1:]] == [
        ["0", "1", "0.125"],
        ["1", "0", "0.75"],
    ]
    Path("d.csv").write_text("0,1\n0,0\n0,1\n1,1\n0,0\n")
    assert cli("fit m.uai d.csv -o out.uai --prior 0")[0] == 0
    assert mg.marginals(mg.read("out.uai"))[0] == pytest.approx([0.75, 0.25])


@pytest.mark.parametrize(
    "text",
    [
        "a,b\nb,c\nd\n",
        '"","from","to"\n"1","a","b"\n"2","b","c"\n"3","d",""\n',
        "sep=;\nChild;Parent\nb;a\nc;b\nd;\n;\n",
        "# arcs\na -> b\nb -> c\nd",
        "a b {}\nb  c {}\nd\n",
    ],
    ids=["plain", "bnlearn", "turned", "arrows", "networkx"],
)
def test_arcs(text):
    graph = csv_arcs.parse(text)
    assert (list(graph), list(graph.edges)) == (list("abcd"), [("a", "b"), ("b", "c")])


def test_fit_from_arcs_with_weights(cli, monkeypatch):
    monkeypatch.setattr(csv_rows, "_ROWS_AT_ONCE", 2)
    Path("arcs.csv").write_text("from,to\ndose,pain\n")
    Path("d.csv").write_text("id;dose;pain;n\np;10;None;3\nq;10;mild;1\nr;9;mild;4\n")
    code, out, err = cli("fit arcs.csv d.csv -o out.bif --weights n --prior 0")
    fitted = mg.read("out.bif")
    assert (code, list(fitted.nodes["dose"]["states"])) == (0, ["9", "10"])
    assert mg.marginals(fitted, evidence={"dose": "10"})["pain"] == pytest.approx([0.75, 0.25])
    assert float(out.split()[1]) == pytest.approx(3 * math.log(3 / 8) + math.log(1 / 8) + 4 * math.log(1 / 2))
    assert "left out: 'id'" in err


def test_fit_keeps_a_models_names_and_takes_missing_cells(cli):
    mg.write(lawn(), "m.uai")
    Path("d.csv").write_text("rain,wet\nyes,yes\nno,?\nno,no\nno,\n")
    assert cli("fit m.uai d.csv -o out.bif --missing ? --prior 0")[0] == 0
    assert mg.marginals(mg.read("out.bif"))["rain"] == pytest.approx([0.75, 0.25])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-o out.bif", "--hidden kind=2"),
        ("-o out.bif --hidden kind", "--hidden takes"),
        ("-o out.bif --hidden kind=2 --weights n", "line 3, column 'n'"),
        ("-o out.bif --hidden kind=2 --weights m", "no column 'm'"),
        ("-o out.bif --hidden kind=2 --weights k", "line 2, column 'k': the point in '1.200'"),
        ("-o out.doc", "does not give a format"),
        ("-o arcs.csv", "is an input"),
    ],
)
def test_a_bad_fit_writes_nothing(cli, options, cause):
    Path("arcs.csv").write_text("kind,a\n")
    Path("d.csv").write_text("a;n;k\nx;1;1.200\ny;1,000;0,5\n")
    code, _, err = cli(f"fit arcs.csv d.csv {options}")
    assert code == 2
    assert cause in err
    assert len(list(Path().iterdir())) == 2


def test_fit_asks_whether_na_is_a_state(cli):
    Path("arcs.csv").write_text("region,sold\n")
    Path("d.csv").write_text("region,sold\nEU,yes\nNA,no\nAsia,no\n")
    code, _, err = cli("fit arcs.csv d.csv -o out.bif")
    assert code == 2
    assert "column 'region' has 'NA'" in err
    for option, states in (("--missing=NA", ["Asia", "EU"]), ("--missing=", ["Asia", "EU", "NA"])):
        assert cli(f"fit arcs.csv d.csv -o out.bif {option}")[0] == 0
        assert list(mg.read("out.bif").nodes["region"]["states"]) == states
