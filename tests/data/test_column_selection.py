"""Which columns `read_table` returns, and whether as numbers, booleans or labels."""

import numpy as np
import pandas as pd
import pytest


def test_excluded_text_dates_and_titles_are_reported(read_content):
    frame, notes = read_content(
        'Report\nday,who,loss,no\n2024-01-31,"Lee, A",1.5,\n01.02.2024,,2,\n3 Feb 2024,B,4,\n'
    )
    assert frame.to_dict("list") == {"loss": [1.5, 2, 4]}
    assert notes == [
        "left out as a title: line 1 (Report)",
        "left out as empty: no",
        "left out as text, ids or dates: day, who",
    ]


def test_labels_booleans_and_missing_values_are_kept_unless_numbers_only(read_content):
    content = (
        "loss,month,zone,open,paid,zip\n1.5,2020_01,EU,TRUE,true,01234\nNA,2020_02,,False,,98765\n"
    )
    expected = {
        "loss": [1.5, np.nan],
        "month": ["2020_01", "2020_02"],
        "zone": ["EU", np.nan],
        "open": [True, False],
        "paid": [True, np.nan],
        "zip": ["01234", "98765"],
    }
    pd.testing.assert_frame_equal(
        read_content(content, numbers_only=False).frame, pd.DataFrame(expected)
    )
    assert read_content(content, ["open", "zip"]).frame.to_numpy().tolist() == [
        [1, 1234],
        [0, 98765],
    ]


def test_ids_and_dates_are_numeric_only_when_selected(read_content):
    content = (
        "policy_no,CustomerID,date,paid,paid_to_date,days to due date,claims_no\n"
        "71,5,20240131,3,20000,4,2\n52,5,20240201,4,30000,9,0\n"
    )
    assert list(read_content(content).frame) == [
        "paid",
        "paid_to_date",
        "days to due date",
        "claims_no",
    ]
    assert read_content(content, ["policy_no"]).frame["policy_no"].tolist() == [71, 52]


def test_missing_value_token_among_labels_is_label(read_content):
    frame, _ = read_content("zone,x\nNA,1\nNone,2\nEU,3\n", numbers_only=False)
    assert frame["zone"].tolist() == ["NA", "None", "EU"]


def test_similar_labels_are_reported(read_content):
    _, notes = read_content("zone,x\nWest,1\nA+,2\nWEST.,3\nA-,4\n", numbers_only=False)
    assert notes == ["read as different labels of 'zone': 'West', 'WEST.'"]


@pytest.mark.parametrize(
    "name", ["lines_of_code", "LinesOfCode", "bytes_per_key", "claims by zip", "n_id"]
)
def test_count_with_identifier_word_in_name_is_numeric(read_content, name):
    assert read_content(f"{name},x\n120,1.5\n7,2\n").frame[name].tolist() == [120, 7]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('"zone","x"\n"EU",1\nNA,2\n"NA",3\n', ["EU", None, "NA"]),
        ('"zone" "x"\n"1" "EU" 1\n"2" NA 2\n"3" "AS" NA\n', ["EU", None, "AS"]),
        ('"zone","x"\n"Asia, East",1\nNA,2\n', ["Asia, East", None]),
        ('zone,x\n"Asia, East",1\nNA,2\n', ["Asia, East", "NA"]),
        ('"zone","x"\nEU,1\nNA,2\n', ["EU", "NA"]),
        ("zone,x\n01234,1\nNA,2\n", ["01234", None]),
    ],
)
def test_na_is_missing_only_among_quoted_labels_or_numbers(read_content, content, expected):
    labels = read_content(content, numbers_only=False).frame["zone"]
    assert [None if pd.isna(label) else label for label in labels] == expected


def test_labels_that_are_equal_as_numbers_stay_distinct(read_content):
    versions = ["1.1", "1.10", "1.2", "2.0"] * 3
    content = "version,x\n" + "".join(f"{version},1\n" for version in versions)
    assert read_content(content, numbers_only=False).frame["version"].tolist() == versions
    assert read_content(content, decimal=".").frame["version"].nunique() == 3
    assert read_content("x\n12.5\n12.50\n3.25\n").frame["x"].tolist() == [12.5, 12.5, 3.25]


def test_unnamed_non_index_column_is_data(read_content):
    assert read_content(",b\n1.5,2\n4,5\n").frame["column1"].tolist() == [1.5, 4]
    assert read_content("a,,c\n1,2,3\n4,5,6\n").frame["column2"].tolist() == [2, 5]


def test_column_x_is_index_only_if_consecutive(read_content):
    assert list(read_content("X,a\n1,5.5\n2,7\n3,1\n").frame) == ["a"]
    assert list(read_content("X,a\n1,5.5\n3,7\n2,1\n").frame) == ["X", "a"]
    assert list(read_content("x,a\n1,5.5\n2,7\n3,1\n").frame) == ["x", "a"]


def test_text_option_reads_numbers_as_labels(read_content):
    frame, _ = read_content("rooms,rent\n1,5\n2,6\n4+,7\n", numbers_only=False, text=["Rooms"])
    assert frame["rooms"].tolist() == ["1", "2", "4+"]


def test_text_option_applies_to_large_file(read_content):
    labels = [f"{index}.10" for index in range(30_000)]
    content = "code,x\n" + "".join(f"{label},1\n" for label in labels)
    assert read_content(content, numbers_only=False, text=["code"]).frame["code"].tolist() == labels
