import shutil

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxbandits as jb
from jaxbandits.engine.runner import Runner
from jaxbandits.study import store
from tests.engine.test_resume import contents, played  # noqa: F401
from tests.helpers import FixedArm

ARMS = jb.envs.Bernoulli(rewards=[0.4, 0.6])
LEARNERS = [jb.bandits.Exp3(), jb.bandits.UCB1()]


def minimax(arms, horizon):
    return jb.envs.Bernoulli(losses=0.5 - np.eye(arms)[0] * (arms / horizon) ** 0.5)


def with_gap(gap):
    return jb.envs.Bernoulli(rewards=[0.4, 0.4 + gap])


def test_each_cell_is_the_study_that_it_stands_for(tmp_path):
    options = {"runs": 6, "seed": 2, "record": {"pulls": jb.metrics.Pulls()}}
    grid = jb.grid(LEARNERS[0], minimax, arms=[3, 2], horizon=[20, 50], **options)
    assert grid.data["final_regret"].dims == ("learner", "arms", "horizon", "run")
    for arms, horizon in grid.cells:
        alone = jb.simulate(LEARNERS[0], minimax(arms, horizon), horizon, **options).data
        assert grid.sel(arms=arms).sel(horizon=horizon).data.identical(alone)
        cell = grid.data.sel(arms=arms, horizon=horizon, drop=True)
        assert cell[list(alone)].sel(t=alone["t"], arm=alone["arm"]).equals(alone)
    assert grid.data["pulls"].sel(arms=2, arm=2).isnull().all()
    assert grid.summary().index.names == ["arms", "horizon", "learner"] and "horizon" in repr(grid)
    grid.save(tmp_path / "grid.nc")
    assert jb.load(tmp_path / "grid.nc").data.identical(grid.data)


def test_worlds_that_share_lanes_play_their_own_runs(played):  # noqa: F811
    gaps = np.linspace(0.05, 0.5, 10)
    grid = jb.grid(LEARNERS, with_gap, gap=gaps, horizon=50, runs=3, threads=1)
    assert played == [30, 30]
    for gap in gaps:
        assert grid.sel(gap=gap).data.identical(jb.simulate(LEARNERS, with_gap(gap), 50, 3).data)


def test_the_ways_to_name_worlds_and_learners():
    def means(*arguments, **axes):
        return jb.grid(*arguments, horizon=10, **axes).summary()["mean"].round(6).to_dict()

    label, worlds = "FixedArm", {"near": with_gap(0.1), "far": with_gap(0.3)}
    assert means(FixedArm(), worlds) == {("near", label): 1, ("far", label): 3}
    assert means(FixedArm(), ARMS, rewards=[[0, 1], [1, 0]]) == {("[0, 1]", label): 10, ("[1, 0]", label): 0}
    assert means(FixedArm(), with_gap, gap={"small": 0.1}) == {("small", label): 1}
    assert means(lambda arm: FixedArm(arm), with_gap, arm=range(2), gap=0.3) == {(0, label): 3, (1, label): 0}


def test_a_function_keeps_the_labels_that_it_gives():
    grid = jb.grid(lambda horizon: [{"mine": FixedArm(1)}, FixedArm(horizon % 2)], ARMS, horizon=(10, 11))
    assert grid.data["learner"].values.tolist() == ["mine", "FixedArm"]


def test_each_cell_has_the_runs_that_its_precision_needs():
    grid = jb.grid(LEARNERS[0], with_gap, gap=[0.01, 0.5], horizon=50, until_stderr=0.03)
    for (gap,), result in grid.cells.items():
        assert result.data.identical(jb.simulate(LEARNERS[0], with_gap(gap), 50, until_stderr=0.03).data)
    assert grid.data["runs"].values[0] == 1000 < grid.data["runs"].values[1]


def test_a_failure_names_its_cell_and_spares_the_others():
    with pytest.raises(jb.NumericalError, match="round 1, at arm=5") as raised:
        jb.grid(lambda arm: FixedArm(arm), ARMS, arm=[0, 5], horizon=10)
    np.testing.assert_allclose(raised.value.result.data["final_regret"][0, :, 0], [2, np.nan])


def test_a_value_added_to_an_axis_plays_only_its_own_cells(tmp_path, played):  # noqa: F811
    for gaps, runs, new in (
        ([0.1, 0.2], 5, 20),
        ([0.1, 0.15, 0.2], 5, 10),
        ([0.1, 0.15, 0.2], 7, 12),
        ([0.3], 7, 14),
    ):
        played.clear()
        jb.grid(LEARNERS, with_gap, gap=gaps, horizon=50, runs=runs, out=tmp_path)
        assert sum(played) == new
    whole = jb.grid(LEARNERS, with_gap, gap=[0.1, 0.15, 0.2, 0.3], horizon=50, runs=7)
    assert jb.load(tmp_path).data.identical(whole.data)
    assert jb.load(tmp_path / "gap-0.15").data.identical(whole.sel(gap=0.15).data)
    before = contents(tmp_path)
    for change, message in (
        ({"world": lambda gap: with_gap(gap / 2), "gap": [0.4]}, "environment differs"),
        ({"gap": [0.4], "seed": 1}, "seed differs"),
        ({"horizon": [50, 20]}, "list of axes differs"),
    ):
        with pytest.raises(jb.InputError, match=message):
            study = {"world": with_gap, "gap": [0.4, 0.1], "horizon": 50, "runs": 7} | change
            jb.grid(LEARNERS, **study, out=tmp_path)
    assert contents(tmp_path) == before


def test_labels_stay_inside_the_folder_and_apart(tmp_path):
    worlds = dict(
        zip(["..", "../a", "..?a", "", "blocks"], map(with_gap, [0.1, 0.2, 0.3, 0.4, 0.5]), strict=True)
    )
    grid = jb.grid(FixedArm(), worlds, horizon=10, out=tmp_path / "out")
    assert [each.name for each in tmp_path.iterdir()] == ["out"]
    assert jb.load(tmp_path / "out").data.identical(grid.data)


def test_an_edit_to_the_users_code_is_seen_at_other_horizons(tmp_path):
    class Mine(FixedArm):
        def act(self, state, context, key):
            return jb.Decision(jnp.int32(arm))

    arm = 0
    jb.growth(Mine(), ARMS, [5, 10], 2, out=tmp_path)
    jb.growth(Mine(), ARMS, [10, 20], 2, out=tmp_path)
    arm = 1
    with pytest.raises(jb.InputError, match="differs in its code"):
        jb.growth(Mine(), ARMS, [40, 80], 2, out=tmp_path)
    assert jb.load(tmp_path).axes == {"horizon": [5, 10, 20]}


def test_a_callback_is_never_assumed_unchanged(tmp_path):
    class Calling(FixedArm):
        def act(self, state, context, key):
            return jb.Decision(jax.pure_callback(choose, jax.ShapeDtypeStruct((), jnp.int32)))

    def choose():
        return np.int32(arm)

    arm = 0
    for runs in (2, 3):
        assert jb.simulate(Calling(), ARMS, 10, runs, out=tmp_path).summary()["mean"].item() == pytest.approx(
            2
        )
    arm = 1
    for remove_blocks in (False, True):
        if remove_blocks:
            shutil.rmtree(tmp_path / "blocks" / "0")
        before = contents(tmp_path)
        with pytest.raises(jb.InputError, match="what its callback does"):
            jb.simulate(Calling(), ARMS, 10, 5, out=tmp_path)
        assert contents(tmp_path) == before


def stop_after(blocks, monkeypatch):
    calls, after_block = iter(range(blocks - 1)), store.BlockWriter.after_block

    def stopping(writer):
        after_block(writer)
        if next(calls, None) is None:
            raise KeyboardInterrupt

    monkeypatch.setattr(store.BlockWriter, "after_block", stopping)


@pytest.mark.parametrize("earlier_runs", [0, 100])
def test_an_unfinished_folder_gives_its_finished_runs(earlier_runs, tmp_path, monkeypatch):
    if earlier_runs:
        jb.simulate(LEARNERS, ARMS, 50, earlier_runs, out=tmp_path)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        stop_after(4 - earlier_runs // 50, patch)
        jb.simulate(LEARNERS, ARMS, 50, 300, block_size=100, threads=1, out=tmp_path)
    result = jb.load(tmp_path)
    assert not result.is_finished and "unfinished. The runs so far, of 300: Exp3 300, UCB1 100" in repr(
        result
    )
    for learner, runs in zip(LEARNERS, (300, 100), strict=True):
        alone = jb.simulate(learner, ARMS, 50, runs)
        assert (
            result.summary().drop(columns="finished_runs").loc[alone.summary().index].equals(alone.summary())
        )
    assert result.compare("Exp3").equals(jb.simulate(LEARNERS, ARMS, 50, 100).compare("Exp3"))
    assert jb.examine(result, LEARNERS[1], ARMS).regret[-1] == result.final_regrets()["UCB1"].max()
    result.save(tmp_path / "so-far.nc")
    assert not jb.load(tmp_path / "so-far.nc").is_finished


def test_an_unfinished_grid_says_so(tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        stop_after(1, patch)
        jb.grid(LEARNERS[0], with_gap, gap=[0.1, 0.2], horizon=50, runs=5, threads=1, out=tmp_path)
    grid = jb.load(tmp_path)
    assert list(grid.cells) == [(0.1,)] and not grid.is_finished and "unfinished" in repr(grid)


def test_a_changed_manifest_is_refused(tmp_path):
    jb.simulate(LEARNERS, ARMS, 50, 5, out=tmp_path)
    manifest = tmp_path / "blocks" / "study.json"
    manifest.write_text(manifest.read_text().replace('"folder": 1', '"folder": 0'))
    with pytest.raises(jb.InputError, match=r"damaged blocks/study\.json"):
        jb.simulate(LEARNERS, ARMS, 50, 9, out=tmp_path)
    assert jb.load(tmp_path).data.sizes["run"] == 5


@pytest.mark.parametrize(
    ("world", "axes", "message"),
    [
        (with_gap, {"gap": [0.1]}, "needs horizon="),
        (with_gap, {"gap": 0.1, "horizon": 5}, "needs an axis"),
        (with_gap, {"gap": [], "horizon": 5}, "gap is empty"),
        (with_gap, {"gap": [0.1, 0.1], "horizon": 5}, "0.1 twice"),
        (with_gap, {"horizon": [5, 6]}, "with_gap takes gap, but the grid has no such axis"),
        (with_gap, {"gap": [0.1], "gpa": [1], "horizon": 5}, "Neither the world nor the learners take gpa"),
        (with_gap, {"gap": [0.1, 0.7], "horizon": 5}, r"At gap=0.7: .*rewards\[1\]"),
        (lambda run: ARMS, {"run": [1], "horizon": 5}, "another use for the name 'run'"),
        (lambda seed: ARMS, {"horizon": [5, 6]}, "seed, which is an option"),
        (lambda seed=0: ARMS, {"horizon": [5, 6], "seed": 5}, "seed, which is an option"),
        (lambda gap: None, {"gap": [1], "horizon": 5}, "env must be an environment"),
        (ARMS, {"sigma": [1], "horizon": 5}, "A field of Bernoulli is 'sigma'"),
        (with_gap, {"gap": range(10**6), "horizon": 5}, "at most 10,000"),
    ],
)
def test_a_mistake_is_named_before_anything_is_played(world, axes, message, tmp_path, monkeypatch):
    monkeypatch.delattr(Runner, "play")
    with pytest.raises(jb.InputError, match=message):
        jb.grid(LEARNERS, world, **axes, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_equal_numbers_are_one_cell_of_a_folder(tmp_path):
    def world(tenths):
        return with_gap(tenths / 10)

    jb.grid(FixedArm(), world, tenths=[1], horizon=10, out=tmp_path)
    with pytest.raises(jb.InputError, match="seed differs"):
        jb.grid(FixedArm(), world, tenths=np.array([0.5, 1]), horizon=10, seed=7, out=tmp_path)
    with pytest.raises(jb.InputError, match="kind of axes"):
        jb.grid(FixedArm(), lambda tenths: world(tenths or 0), tenths=[1, None], horizon=10, out=tmp_path)
    grid = jb.grid(FixedArm(), world, tenths=np.array([0.5, 1]), horizon=10, runs=3, out=tmp_path)
    assert jb.load(tmp_path).data.equals(grid.data)


def test_an_axis_reaches_both_the_learners_and_the_environment():
    env = jb.envs.Gaussian(rewards=[0, 0.5])
    grid = jb.grid(
        lambda sigma: jb.bandits.UCB1(sigma=sigma), env, sigma=np.linspace(0.1, 0.5, 5), horizon=50
    )
    alone = jb.simulate({"UCB1": jb.bandits.UCB1(sigma=0.5)}, env.replace(sigma=0.5), 50)
    assert grid.sel(sigma=0.5).data.identical(alone.data)
    assert grid.sel(sigma=0.3) is list(grid.cells.values())[2]


def test_a_part_of_a_folder_loads_and_a_failed_cell_is_not_called_unfinished(tmp_path):
    with pytest.raises(jb.NumericalError) as raised:
        jb.grid(lambda arm: FixedArm(arm), with_gap, arm=[0, 5], gap=[0.1, 0.2], horizon=10, out=tmp_path)
    for grid in (raised.value.result, jb.load(tmp_path)):
        assert grid.is_finished and "arm=5, gap=0.2: every learner failed" in repr(grid)
    assert jb.load(tmp_path / "arm-0").axes == {"arm": [0], "gap": [0.1, 0.2]}


def test_blocks_beyond_the_study_do_not_hide_its_result(tmp_path):
    jb.simulate(LEARNERS, ARMS, 50, 30, out=tmp_path)
    (tmp_path / "result.nc").unlink()
    result = jb.simulate(LEARNERS, ARMS, 50, 10, out=tmp_path)
    assert jb.load(tmp_path).data.identical(result.data)
