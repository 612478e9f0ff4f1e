from contextlib import suppress

import pandas as pd
import pytest

from paretovae.cli.files import read_input
from paretovae.cli.options import build_parser
from paretovae.data.delimited import Spelling
from paretovae.data.writing import write_table
from paretovae.errors import InputError


@pytest.fixture
def read_content(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def read_content(content, line="", columns=None, **keywords):
        (tmp_path / "a.csv").write_text(content, encoding="utf-8")
        options = build_parser().parse_args(["fit", "a.csv", "-o", "model", *line.split()])
        frame = read_input(options, columns, **keywords).frame
        return frame, capsys.readouterr().out.splitlines()

    return read_content


def test_summary_lists_row_count_and_columns(read_content):
    content = ",loss,rate,zone,open\n0,,5%,\x1b[2Jnorth,TRUE\n1,$616.13,7%,south,false\n"
    assert read_content(content)[1] == [
        "a.csv: left out as a saved index: column1",
        "a.csv: read as fractions, so that 5% is 0.05: rate",
        "Read 2 rows of a.csv:",
        "  loss  numbers     first: 616.13  (1 missing)",
        "  rate  numbers     first: 0.05",
        "  zone  text        first: '\\x1b[2Jnorth'",
        "  open  true/false  first: true",
    ]


def test_options_are_passed_to_table_reader(read_content):
    content = "a\tb\n7\t8\t9\n1\t1.035\t3\n2\t616\t4\nTotal\t1.651\t7\n"
    line = "--skip 1 --header --separator tab --decimal , --totals drop --text 7"
    frame, _ = read_content(content, line, text=["9"])
    assert frame.to_dict("list") == {"7": ["1", "2"], "8": [1035, 616], "9": ["3", "4"]}


def test_options_are_passed_to_edge_reader(read_content):
    frame, lines = read_content(
        "7,a,b\n#8,b,a\n9,a,c\n", "--edges --ends 2,3 --comments", ["out_degree"]
    )
    assert frame.to_dict("list") == {"out_degree": [2, 0, 0]}
    assert lines[0] == "a.csv: read 3 nodes and 2 edges, the first from 'a' to 'b'"
    with pytest.raises(InputError, match="no columns named 'loss'"):
        read_content("1 2\n", "--edges", ["loss"])


READING_OPTIONS = [
    "--sheet absent",
    "--skip 1",
    "--no-header",
    "--separator ;",
    "--decimal ,",
    "--totals drop",
    "--text absent",
    "--multiline",
    "--no-comments",
]


@pytest.mark.parametrize("option", READING_OPTIONS)
@pytest.mark.parametrize(
    "arguments", ["a.csv", "a.xlsx", "a.parquet", "a.csv --edges", "a.xlsx --edges"]
)
def test_reading_option_is_either_read_or_reported_as_ignored(
    arguments, option, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    options = build_parser().parse_args(f"fit {arguments} -o model {option}".split())
    write_table(pd.DataFrame({"source": [3, 1, 4], "target": [5, 9, 2]}), options.table)
    name, accessed = option.split()[0].removeprefix("--").removeprefix("no-"), set()

    class RecordingSpelling(Spelling):
        def __getattribute__(self, attribute):
            accessed.add(attribute)
            return super().__getattribute__(attribute)

    def create_spelling(**fields):
        spelling = RecordingSpelling(**fields)
        accessed.clear()
        return spelling

    monkeypatch.setattr("paretovae.cli.files.Spelling", create_spelling)
    with suppress(InputError):
        read_input(options, None)
    is_read = name in accessed or (name == "comments" and options.edges)
    assert is_read or f"--{name} is ignored" in capsys.readouterr().out


def test_categorical_labels_keep_their_trailing_zeros(read_content):
    content = "version,rooms,grade\n1.10,1,1\n1.2,4+,2\n1.3,2,2\n"
    frame, _ = read_content(content, categorical=["version", "rooms", "grade"])
    assert frame.iloc[:2].values.tolist() == [["1.10", "1", 1], ["1.2", "4+", 2]]
