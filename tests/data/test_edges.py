import gzip
import io
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import io as scipy_io
from scipy import sparse

from paretovae.data.delimited import Spelling
from paretovae.data.edges import read_graph
from paretovae.errors import InputError

DEGREES = [[1, 2], [1, 1], [1, 0]]
MATRIX = "%%MatrixMarket matrix coordinate pattern general\n"


@pytest.mark.parametrize("name", ["edges.txt", "edges.txt.gz"])
def test_comments_crlf_and_unused_ids_are_ignored(name, write_file):
    content = b"# a graph\r\n# from to\r\n1 5\r\n5 1\r\n1 100\r\n"
    path = write_file(gzip.compress(content) if name.endswith("gz") else content, name)
    assert read_graph(path).degrees.tolist() == DEGREES


@given(edges=st.lists(st.tuples(*[st.sampled_from([0, 1, 7, 10, 10**15])] * 2), min_size=1))
def test_degrees_match_edge_counts(edges, tmp_path_factory):
    path = tmp_path_factory.mktemp("graph") / "edges.txt"
    path.write_text("".join(f"{a}\t{b}\n\n" for a, b in edges))
    out_degrees, in_degrees = (Counter(side) for side in zip(*set(edges), strict=True))
    assert read_graph(path).degrees.tolist() == [
        [in_degrees[node], out_degrees[node]] for node in sorted(out_degrees | in_degrees)
    ]


@pytest.mark.parametrize(
    "content",
    [
        "1 2\n2 1\n1 3\n",
        "  1   2\n2 1 \n\n1  3",
        "% comment\n1\t2\n# another, with; marks\n2\t1\n1\t3\n",
        "#FromNode ToNode\n1 2\n#2 3\n2 1\n1 3\n",
        "from,to\n1,2\n2,1\n1,3\n",
        "#target source\n2 1\n1 2\n3 1\n",
        "sep=;\nfrom;to\n1;2\n2;1\n1;3\n",
        "u v weight\n1 2 0.5\n2 1 7\n1 3 2\n",
        "1;2;0,5\n2;1;1,5\n1;3;2,5\n",
        "1,2\n2,1\n1,2\n1,3\n1,2\n",
        "1,2.0\n2,1.0\n1,3.0\n",
        "Source,Target\nAnn Lee,Bo\nBo,Ann Lee\nAnn Lee,NA\n",
        '"from" "to"\n"1" 1 2\n"2" 2 1\n"3" 1 3\n',
        "1 2\t0,5\n2 1\t1,5\n1 3\t2,5\n",
        "Id,Target,Source\n7,2,1\n8,1,2\n9,3,1\n",
        "id,sender,receiver\n7,1,2\n8,2,1\n9,1,3\n",
        "# weight target source\n7 2 1\n8 1 2\n9 3 1\n",
        MATRIX + "% a comment\n3 3 3\n1 2\n2 1\n1 3\n",
        "ann bo\nbo ann\nann cy\n",
        "source,target\n#ai,#ml\n#ml,#ai\n#ai,ann\n",
        "# tags\n#ai #ml\n#ml #ai\n#ai ann\n",
        "0704.001 0704.0010\n0704.0010 0704.001\n0704.001 1501.1\n",
        "007 7\n7 007\n007 8\n",
        "1 2 {}\n2 1 {'weight': 3, 'a': 1}\n1 3 {}\n",
        f"{2**60} {2**60 + 1}\n{2**60 + 1} {2**60}\n{2**60} {2**60 + 2}\n",
    ],
)
def test_edge_list_dialects_give_equal_degrees(content, write_file):
    assert read_graph(write_file(content)).degrees.tolist() == DEGREES


def test_edges_are_read_from_workbook(tmp_path):
    pd.DataFrame({"from": [1, 2, 1], "to": [2, 1, 3]}).to_excel(tmp_path / "edges.xlsx")
    assert read_graph(tmp_path / "edges.xlsx").degrees.tolist() == DEGREES


@pytest.mark.parametrize("symmetry", ["general", "symmetric"])
def test_matrix_market_degrees_match_matrix_sums(symmetry, write_file):
    matrix = np.random.default_rng(0).random((12, 12)) < 0.3
    if symmetry == "symmetric":
        matrix |= matrix.T
    scipy_io.mmwrite(file := io.BytesIO(), sparse.coo_array(matrix * 1.0), symmetry=symmetry)
    degrees = read_graph(write_file(file.getvalue(), "graph.mtx")).degrees
    assert degrees.T.tolist() == [matrix.sum(0).tolist(), matrix.sum(1).tolist()]


@pytest.mark.parametrize(
    "content",
    [
        "# Undirected graph: a.txt\n1 2\n1 3\n",
        "% sym unweighted\n1 2\n1 3\n",
        "Source,Target,Type\n1,2,Undirected\n1,3,Directed\n3,1,Directed\n",
    ],
)
def test_undirected_edge_counts_in_both_directions(content, write_file):
    assert read_graph(write_file(content)).degrees.tolist() == [[2, 2], [1, 1], [1, 1]]


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        ("giver taker\na b\nb a\na c\n", "--header", {"spelling": Spelling(header=True)}),
        ("id,a,b\n7,1,2\n8,2,1\n9,1,3\n", "--ends", {"ends": ["a", "B"]}),
        ("7 1 2\n8 2 1\n9 1 3\n10 1 3\n", "--ends", {"ends": ["2", "3"]}),
        ("a knows b\nb knows a\na likes c\n", "--ends", {"ends": ["1", "3"]}),
        ("1 2\n2 1 0.5\n1 3\n", "--ends", {"ends": ["1", "2"]}),
        ("a b\n#old one\nb a\na c\n", "--comments", {"comments": True}),
        (
            "3 12\n" + "1 2\n2 1\n1 3\n" * 4,
            "line 1 .* a header or an edge.*--skip",
            {"spelling": Spelling(skip=1)},
        ),
        ("#friends\nfrom,to\nann,bo\nbo,ann\nann,cy\n", "--comments", {"comments": True}),
    ],
)
def test_ambiguous_edge_list_error_names_resolving_option(content, message, options, write_file):
    with pytest.raises(InputError, match=message):
        read_graph(write_file(content))
    assert read_graph(write_file(content), **options).degrees.tolist() == DEGREES


def test_self_loop_increments_both_degrees(write_file):
    assert read_graph(write_file("a a\na b\n")).degrees.tolist() == [[1, 2], [1, 0]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("# nothing\n", "no edge"),
        ("from,to\n", "no edge"),
        ("1 2\n3\n", "line 2 .* must have a source and a target"),
        ("1\n2\n", "must have a source and a target"),
        ("# a\n1 2\n2 3\n3 NA\n", "line 4 .* invalid node id"),
        ("1,2\n2,3\n#DIV/0!,4\n", "line 3 .* invalid node id"),
        ("1,2\n2,3\nabout 5,4\n", "line 3 .* invalid node id"),
        ("1,2\n2,3\n3,1.23E+15\n", "line 3 .* invalid node id"),
        ("from,to\na,b\nfrom,to\nb,c\n", "line 3 .* invalid node id"),
        ("1 2 3 4\n2 1\n3 1 2\n", "line 1 .* endpoints of one edge.*--ends"),
        ("0 1 0 1 0 1 0 1 0 1\n" * 10, "line 1 .* endpoints of one edge"),
        (MATRIX + "3 3 3\n1 2\n2 1\n", "declares 3 entries but has 2"),
        (MATRIX + "3 4 1\n1 2\n", "must be a square matrix"),
        ("% bip unweighted\n1 1\n", "bipartite"),
    ],
)
def test_malformed_edge_list_error_names_file_and_cause(content, message, write_file):
    with pytest.raises(InputError, match=rf"edges\.txt.*{message}"):
        read_graph(write_file(content, "edges.txt"))
