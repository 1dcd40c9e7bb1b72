import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import jaxbandits as jb
from jaxbandits.results.statistics import quantile_with_interval
from jaxbandits.results.storage import FORMAT_VERSION

ARMS = jb.envs.Bernoulli(rewards=[0.4, 0.6])
LINEUP = {"_a $x^$ é/<b>": jb.bandits.Exp3(), "UCB1": jb.bandits.UCB1()}


@pytest.fixture(scope="module")
def result():
    return jb.simulate(LINEUP, ARMS, 200, 1000, seed=2**64 - 1)


def test_summary(result):
    table, final = result.summary(), result.data["final_regret"].values
    np.testing.assert_allclose(table["mean"], final.mean(1))
    np.testing.assert_allclose(table["stderr"], final.std(1, ddof=1) / 1000**0.5)
    np.testing.assert_array_equal(table["q90"], np.sort(final)[:, 899])
    assert ((table["q90_low"] <= table["q90"]) & (table["q90"] <= table["q90_high"])).all()
    assert table["q99.9"].isna().all()


def test_one_run_has_no_standard_error():
    single = jb.simulate(jb.bandits.UCB1(), ARMS, 1)
    assert single.summary()["stderr"].isna().all() and "UCB1" in repr(single)
    assert len(single.plot().lines) == 1 and not single.plot().collections
    with pytest.raises(jb.InputError, match="no other learner"):
        single.compare("UCB1")


def test_quantile_intervals_cover():
    samples = np.sort(np.random.default_rng(0).random((2000, 300)))
    _, low, high = np.transpose([quantile_with_interval(runs, 0.9, 0.95) for runs in samples])
    assert 0.95 - 3 * np.sqrt(0.05 * 0.95 / 2000) < np.mean((low <= 0.9) & (high >= 0.9)) < 0.985


def test_the_plot_shows_the_means_and_keeps_labels_as_text(result):
    axes = result.plot()
    axes.figure.canvas.draw()
    np.testing.assert_array_equal(axes.lines[1].get_ydata(), result.data["mean_regret"][1])
    labels = [text.get_text() for text in axes.get_legend().get_texts()]
    assert labels[:2] == ["_a $x^$ é/<b> (tuned to the horizon)", "UCB1"]


def test_plain_xarray_opens_a_saved_result(result, tmp_path):
    result.save(tmp_path / "study.nc")
    plain = xr.load_dataset(tmp_path / "study.nc")
    assert plain.identical(result.data) and jb.load(tmp_path / "study.nc").data.identical(result.data)
    assert plain.attrs["seed"] == 2**64 - 1 and plain.attrs["comparator"] == "static"
    assert json.loads(plain.attrs["environment"])["rewards"] == [0.4, 0.6]
    assert {"jax", "jaxbandits", "llvmlite"} <= json.loads(plain.attrs["versions"]).keys()


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_every_stored_format_opens_whole(version):
    stored = jb.load(Path(__file__).parent / "data" / f"format-{version}.nc")
    assert stored.data["final_regret"].sel(learner="first arm").values == pytest.approx([2.5] * 4)
    assert stored.hyperparameters["Exp3(eta=0.5)"] == {"class": "Exp3", "eta": 0.5}
    assert stored.data["curves"].shape == (2, 4, 10) and stored.data.attrs["seed"] == 7
    assert stored.summary()["mean"].notna().all() and "10 rounds" in repr(stored)
    assert set(stored.data) >= set(jb.simulate(jb.bandits.UCB1(), ARMS, 1).data)
    assert len(stored.plot().lines) == 2


def test_a_failed_save_leaves_the_old_file(result, tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    (tmp_path / "study.nc").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        result.save(tmp_path / "study.nc")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_files_that_are_not_results_are_named(result, tmp_path):
    (tmp_path / "text.nc").write_text("hello")
    xr.Dataset({"x": 1}).to_netcdf(tmp_path / "other.nc", engine="h5netcdf")
    result.data.assign_attrs(format_version=99).to_netcdf(tmp_path / "newer.nc", engine="h5netcdf")
    for name, message in (("text", "damaged"), ("other", "not a jaxbandits result"), ("newer", "Upgrade")):
        with pytest.raises(jb.InputError, match=message):
            jb.load(tmp_path / f"{name}.nc")


@pytest.mark.parametrize("is_finished", [True, False])
def test_the_folders_of_horizons_and_environments_of_format_1_load(is_finished, tmp_path):
    data = Path(__file__).parent / "data"
    for name in ("b/horizon-10", "a/horizon-10"):
        shutil.copytree(data / "blocks-1", tmp_path / name)
        if is_finished:
            shutil.copy(data / "format-1.nc", tmp_path / name / "result.nc")
    grid = jb.load(tmp_path)
    assert grid.axes["environment"] == ["a", "b"] and grid.is_finished == is_finished
    assert grid.sel(environment="b", horizon=10).data.identical(jb.load(tmp_path / "b" / "horizon-10").data)
    assert list(jb.load(tmp_path / "a").axes) == ["horizon"]
