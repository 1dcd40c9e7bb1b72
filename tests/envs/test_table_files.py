import numpy as np
import pandas as pd
import pytest

import jaxbandits as jb
from jaxbandits.envs.files.typed import MAX_FILE_BYTES

VALUES = [[0.5, 0.25], [1, 0], [0.125, 0.75]]


@pytest.fixture
def read(tmp_path):
    def read(content, bounds=(0, 9000), **options):
        (tmp_path / "table.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return jb.envs.Table.read(tmp_path / "table.csv", bounds=bounds, **options).losses.tolist()

    return read


@pytest.mark.parametrize(
    "content",
    [
        "0.5,0.25\n1,0\n0.125,0.75",
        "\ufeff0.5,0.25\r\n1,0\r\n0.125,0.75\r\n",
        '"a","b, c"\n"0.5","0.25"\n1, 0\n.125,7.5e-1\n',
        "sep=;\na;b\n0,5;0,25\n1;0\n0,125;0,75\n",
        'a,b\n"0,5","0,25"\n1,0\n"0,125","0,75"\n',
        "a\tb\n0.5\t0.25\n1\t0\n0.125\t0.75\n",
        "# a b\n0.5  0.25\n  1 0\n0.125 0.75\n",
        "Losses, 2024,,\nExported today\n\na,b,,\n0.5,0.25,,\n,,,\n1,0,,\n\n0.125,0.75,,\nSource: our logs\n",
        ",a,b\n0,0.5,0.25\n1,1,0\n2,0.125,0.75\n",
        ",0,1\n0,0.5,0.25\n1,1,0\n2,0.125,0.75\n",
        "a,Round,b\n0.5,10,0.25\n1,20,0\n0.125,30,0.75\n",
        "when,a,b,note\n2024-01-05,0.5,0.25,\n2024-01-06,1,0,late\n2024-01-07,0.125,0.75,\n",
        "05.01.2024;0,5;0,25\n06.01.2024;1;0\n07.01.2024;0,125;0,75\n",
        "mon,0.5,0.25\ntue,1,0\nwed,0.125,0.75\n",
        '"a" "b"\n"1" 0.5 0.25\n"2" 1 0\n"3" 0.125 0.75\n',
        "é,ü\n0.5,0.25\n1,0\n0.125,0.75\n".encode("cp1252"),
    ],
)
def test_files_as_people_save_them(content, read):
    assert read(content) == VALUES


def test_what_pandas_and_numpy_write_is_read_exactly(read, tmp_path):
    values = np.random.default_rng(0).random((20, 3))
    frame = pd.DataFrame(values, columns=list("abc"))
    np.savetxt(tmp_path / "saved.txt", values, header="a b c")
    for content in (frame.to_csv(), frame.to_csv(sep=";", decimal=","), (tmp_path / "saved.txt").read_text()):
        assert read(content) == values.tolist()


def test_a_first_row_of_numbers_is_a_round(read):
    assert read("0,1\n1,0\n1,1\n", bounds=(0, 1)) == [[0, 1], [1, 0], [1, 1]]


def test_an_unnamed_index_outside_the_bounds_is_no_arm(read):
    assert read("1,0.5,0.25\n2,1,0\n3,0.125,0.75\n", bounds=(0, 1)) == VALUES


@pytest.mark.parametrize(
    "content", ['"1,200.5",3\n"2,000",4\n', "1.200,5;3\n2.000;4\n", "1\xa0200,5;3\n2 000;4\n"]
)
def test_thousands_separators(content, read):
    assert read(content) == [[1200.5, 3], [2000, 4]]


@pytest.mark.parametrize(
    ("content", "message", "options", "expected"),
    [
        ("0,1,2\n5,3,4\n", "header=True", {"header": True}, [[5, 3, 4]]),
        ("0,1,2\n5,3,4\n", "header=False", {"header": False}, [[0, 1, 2], [5, 3, 4]]),
        ("x,y\n1,7\n2,5\n3,6\n", "index or an arm", {"columns": ["y", 0]}, [[7, 1], [5, 2], [6, 3]]),
        ("1,200;3\n2,500;4\n", "decimal=", {"decimal": ","}, [[1.2, 3], [2.5, 4]]),
        ("1.200;3\n2.500;4\n", "decimal=", {"decimal": ","}, [[1200, 3], [2500, 4]]),
    ],
)
def test_an_ambiguous_file_is_refused_until_an_option_settles_it(content, message, options, expected, read):
    with pytest.raises(jb.InputError, match=message):
        read(content)
    assert read(content, **options) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,5\n\n3,\n", r"row 4, column 2 \('b'\): the value is missing"),
        ("a,b\nNA,NA\n1,5\n", "row 2, column 1.*missing"),
        ("a,b\n,5\n4,1\n", "row 2, column 1.*missing"),
        ("1,oops\n3,4\n", "row 1, column 2: 'oops' is not a number"),
        ("a,b\n1,5%\n3,4%\n", "'5%' is not a number"),
        ("a,b\n1,5\n3,9001\n", r"row 3, column 2 \('b'\): 9001 is outside the bounds"),
        ("a,b\n1,5\n3,4,5\n", "row 3 has 3 cells"),
        ("day,a\nmon,1\nTotal,1\n", "summary"),
        ("a,b\n", "no rows"),
        ("a,b\ntensor(0.5),1\ntensor(0.7),2\n", "row 2, column 1.*not a number"),
        ("a,b\n5,True\n3,False\n", "'True' is not a number"),
        ("date,a\n2024-01-01,1\n2024-01-02,5\nSpread,4\n", "row 4.*summary"),
        ("day,a\nmon,1\nMean,1\nCount,1\n", "row 3.*summary"),
        ("month,a,b\nJan,1,2\nFeb,1,2\nMar,,\n", "row 4, column 2.*missing"),
        ("month,a,b\nJan,,\nFeb,1,2\nMar,1,2\n", "row 2, column 2.*missing"),
        ("a,b\nerror,timeout\n5,1\n1,5\n", "row 2, column 1.*not a number"),
        ("sample,0.1,0.5\ns1,2,3\ns2,3,1\n", "may start a header"),
        ("1.0,5\n2.0,3\n3.0,4\n", "index or an arm"),
        ("", "no rows"),
        ("a,b\n1,5\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_faulty_file_is_refused_with_the_place(content, message, read):
    with pytest.raises(jb.InputError, match=message):
        read(content)


def test_missing_and_oversized_files(tmp_path):
    with pytest.raises(jb.InputError, match="cannot be read"):
        jb.envs.Table.read(tmp_path / "table.csv")
    with (tmp_path / "table.csv").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(jb.InputError, match="larger than 100 MB"):
        jb.envs.Table.read(tmp_path / "table.csv")


def test_millions_are_not_dates(read):
    assert read("a;b\n1.200.000;5\n1.300.000;4\n", (0, 2e6), decimal=",") == [[1.2e6, 5], [1.3e6, 4]]
