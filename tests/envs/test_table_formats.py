import zipfile

import chex
import numpy as np
import pandas as pd
import pytest

import jaxbandits as jb
from jaxbandits.envs import Forecasts, LabelledTable, Table

VALUES = np.random.default_rng(0).random((12, 3)).round(3)
CLEAN = pd.DataFrame(VALUES, columns=["a", "b", "c"])
DATES = pd.date_range("2024-01-01", periods=12, name="date")
FRAMES = {
    "clean": CLEAN,
    "dated": CLEAN.set_index(DATES).reset_index(),
    "numbered": CLEAN.reset_index(),
    "named rows": CLEAN.set_index(pd.Index([f"r{row}" for row in range(12)], name="name")).reset_index(),
    "nullable": CLEAN.astype("Float64"),
    "text": CLEAN.astype(str),
}


def saved(frame, ending, folder, **options):
    path = folder / f"table.{ending}"
    if ending == "frame":
        return frame
    {"csv": frame.to_csv, "parquet": frame.to_parquet, "xlsx": frame.to_excel}[ending](
        path, **{"index": False} | options
    )
    return path


@pytest.mark.parametrize("ending", ["frame", "parquet", "xlsx"])
@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_every_format_gives_the_clean_table(frame, ending, tmp_path):
    source = saved(frame, ending, tmp_path)
    np.testing.assert_array_equal(Table.read(source).losses, VALUES)
    forecasts = Forecasts.read(source, "b")
    np.testing.assert_array_equal(forecasts.errors, VALUES[:, [0, 2]] - VALUES[:, [1]])
    assert forecasts.names == ("a", "c")


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_a_frame_passed_directly_loses_its_index_columns_too(frame):
    np.testing.assert_array_equal(Table(rewards=frame).rewards, VALUES)
    np.testing.assert_array_equal(Forecasts(frame, np.zeros(12)).forecasts, VALUES)


def test_a_workbook_with_a_title_margins_and_an_index(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "table.xlsx") as book:
        CLEAN.to_excel(book, sheet_name="data", startrow=3, startcol=1)
        book.sheets["data"]["B1"] = "Losses by week"
        book.book.create_sheet("empty")
    np.testing.assert_array_equal(Table.read(path).losses, VALUES)
    with pytest.raises(jb.InputError, match=r"row 5, column 3 \('a'\): 0.637 is outside"):
        Table.read(path, bounds=(0, 0.6))


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_a_first_row_of_numbers_is_kept(ending, tmp_path):
    np.testing.assert_array_equal(Table.read(saved(CLEAN, ending, tmp_path, header=False)).losses, VALUES)


def test_arrays(tmp_path):
    rows = np.float32([[0, 0.1], [0.05, 0.1]])
    np.save(tmp_path / "table.npy", rows)
    for source in (tmp_path / "table.npy", rows):
        np.testing.assert_array_equal(Table.read(source, bounds=(0, 0.1)).losses, rows)
    np.testing.assert_array_equal(Table.read(np.column_stack([np.arange(12), VALUES])).losses, VALUES)


@pytest.mark.parametrize(("ending", "row"), [("frame", 5), ("parquet", 5), ("xlsx", 6)])
def test_a_missing_cell_is_named(ending, row, tmp_path):
    frame = CLEAN.copy()
    frame.loc[4, "b"] = np.nan
    with pytest.raises(jb.InputError, match=rf"row {row}, column 2 \('b'\): the value is missing"):
        Table.read(saved(frame, ending, tmp_path))


@pytest.mark.parametrize("ending", ["frame", "parquet", "xlsx"])
def test_labelled_tables(ending, tmp_path):
    frame = FRAMES["numbered"].assign(colour=["red", None, "blue"] * 4, kind=["cat", "dog"] * 6)
    frame.loc[3, "a"] = np.nan
    ours, expected = (LabelledTable.read(saved(frame, each, tmp_path), "kind") for each in (ending, "csv"))
    np.testing.assert_allclose(ours.features, expected.features)
    assert ours.classes == ("cat", "dog")
    chex.assert_shape(ours.features, (12, 5))


@pytest.mark.parametrize("ending", ["parquet", "xlsx", "npy"])
def test_a_damaged_file_is_named(ending, tmp_path):
    (path := tmp_path / f"table.{ending}").write_text("a,b\n1,2\n")
    with pytest.raises(jb.InputError, match="cannot be read: it is not a whole"):
        Table.read(path)


def test_what_is_refused_unread(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([[{}]]))
    with pytest.raises(jb.InputError, match="Python objects"):
        Table.read(tmp_path / "objects.npy")
    pd.DataFrame({"a": np.zeros(13_000_000, np.int8)}).to_parquet(tmp_path / "long.parquet")
    with zipfile.ZipFile(tmp_path / "long.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("sheet.xml", bytes(101_000_000))
    for name in ("long.parquet", "long.xlsx"):
        with pytest.raises(jb.InputError, match="larger than 100 MB when unpacked"):
            Table.read(tmp_path / name)
    with pd.ExcelWriter(tmp_path / "two.xlsx") as book:
        for name in ("old", "new"):
            CLEAN.to_excel(book, sheet_name=name)
    with pytest.raises(jb.InputError, match=r"several sheets \('old', 'new'\)"):
        Table.read(tmp_path / "two.xlsx")


@pytest.mark.parametrize(
    ("name", "column"),
    [("time (s)", np.arange(12) / 20), ("global_step", 5 * np.arange(12)), ("round_no", np.arange(12) ** 2)],
)
def test_a_named_clock_is_no_arm(name, column, tmp_path):
    path = saved(CLEAN.assign(**{name: column}), "csv", tmp_path)
    np.testing.assert_array_equal(Table.read(path, bounds=(0, 200)).losses, VALUES)


@pytest.mark.parametrize(("name", "column"), [("hour", np.arange(12) % 5), ("x", np.arange(12) / 20)])
def test_a_possible_clock_is_asked_about(name, column, tmp_path):
    with pytest.raises(jb.InputError, match="may be an index or an arm"):
        Forecasts.read(saved(CLEAN.assign(**{name: column}), "csv", tmp_path), "a")


def test_neither_a_numbered_header_nor_a_mean_becomes_a_round(tmp_path):
    with pytest.raises(jb.InputError, match="may number the columns"):
        Table.read(saved(pd.DataFrame(np.where(VALUES > 0.9, 0, VALUES)[:, :2]), "csv", tmp_path))
    with pytest.raises(jb.InputError, match="'Mean', which marks a summary"):
        Table.read(pd.concat([CLEAN, CLEAN.mean().to_frame("Mean").T]))
