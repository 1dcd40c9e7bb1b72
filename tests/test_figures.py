import csv
import io
import itertools
import json
import sys
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from scipy import stats
from typer.testing import CliRunner

import jaxbandits as jb
from jaxbandits.cli.main import app
from jaxbandits.results.tables import Estimate

ARMS = jb.envs.Bernoulli(rewards=[0.4, 0.6])
LABELS = ["<b>bold</b>", "_hidden $x^$ & 5%", "=1+1", "[1] \\input{x} #~", "red\x1b[31m\nline"]


@pytest.fixture(scope="module")
def labelled():
    return jb.simulate(dict.fromkeys(LABELS, jb.bandits.UCB1()), ARMS, 50, 100)


@pytest.fixture(scope="module")
def twelve():
    learners = jb.sweep(
        jb.reductions.Restart(jb.bandits.Exp3(), 100), base__eta=np.geomspace(0.01, 1, 6), period=[50, 100]
    )
    return jb.simulate(learners, ARMS, 200, 1000)


def legend_of(axes):
    (legend,) = axes.figure.legends or [axes.get_legend()]
    return [text.get_text().replace("\n", " ") for text in legend.get_texts()]


def test_labels_stay_text_in_tables(labelled):
    table = labelled.summary(quantiles=[0.999])
    assert [row["learner"] for row in json.loads(jb.export(table, "json"))] == LABELS
    assert json.loads(jb.export(table, "json"))[0]["q99.9"] is None
    firsts = [row[0] for row in csv.reader(io.StringIO(jb.export(table, "csv")))]
    assert firsts[1:] == [*LABELS[:2], "'=1+1", *LABELS[3:]]
    assert "\x1b" not in repr(labelled) and "red\\x1b[31m\\nline" in repr(labelled)
    assert "&lt;b&gt;bold" in labelled._repr_html_() and "<b>" not in labelled._repr_html_()
    rows = [line.split(" & ") for line in jb.export(table, "latex").splitlines()]
    assert rows[2][3:5] == ["q99.9", r"q99.9\_low"] and rows[4][3] == "--"
    assert rows[5][0] == r"\_hidden \$x\textasciicircum{}\$ \& 5\%"
    assert rows[7][0] == r"{[}1] \textbackslash{}input\{x\} \#\textasciitilde{}"
    assert float(rows[4][1].strip("$")) == pytest.approx(table["mean"].iloc[0], rel=1e-5)


def test_words_flags_and_counts_are_exported():
    table = pd.DataFrame({"method": ["=a_b <i>"], "kink": [True], "count": [1234567], "mean": [1234567.0]})
    assert jb.export(table).split()[-4:] == ["<i>", "True", "1234567", "1.23457e+06"]
    assert jb.export(table, "csv").endswith("0,'=a_b <i>,True,1234567,1234567.0")
    assert r"0 & =a\_b \textless{}i\textgreater{} & True & $1234567$ & $1.2" in jb.export(table, "latex")
    assert "&lt;i&gt;" in jb.export(table, "html")


@pytest.mark.parametrize("plot", [jb.Result.plot, jb.Result.plot_tail])
def test_labels_stay_text_in_figures(plot, labelled):
    axes = plot(labelled)
    assert legend_of(axes)[:4] == LABELS[:4]
    for format in ("pdf", "png", "svg"):
        axes.figure.savefig(content := io.BytesIO(), format=format)
    assert ElementTree.fromstring(content.getvalue()).tag.endswith("svg")


def test_twelve_learners_differ_without_colour_and_the_legend_fits(twelve):
    axes = twelve.plot(log=True)
    axes.figure.canvas.draw()
    assert len({line.get_marker() for line in axes.lines}) == 12 and axes.get_yscale() == "log"
    legend = axes.get_legend().get_window_extent()
    assert legend.x0 >= axes.bbox.x1 and legend.y0 >= 0 and legend.x1 <= axes.figure.bbox.x1


def test_the_figure_grows_with_a_long_legend():
    axes = jb.simulate(jb.sweep(jb.bandits.Exp3(), eta=np.geomspace(0.01, 1, 45)), ARMS, 50, 10).plot()
    axes.figure.canvas.draw()
    assert all(
        axes.figure.bbox.contains(*corner) for corner in axes.get_legend().get_window_extent().corners()
    )
    assert (axes.bbox.size / axes.figure.dpi > (5, 3.5)).all()


def test_the_tail_is_the_survival_function(twelve):
    regrets, (x, y) = twelve.data["final_regret"].values[0], twelve.plot_tail().lines[0].get_data()
    np.testing.assert_allclose(y, [(regrets >= value).mean() for value in x])
    assert x[-1] == regrets.max() and y[0] == 1


def test_a_sweep_has_a_line_for_each_other_value(twelve):
    axes = twelve.plot_sweep("base.eta", plt.subplots()[1])
    assert legend_of(axes)[:2] == ["Restart of Exp3, period=50", "Restart of Exp3, period=100"]
    np.testing.assert_allclose(
        axes.lines[1].get_data(), [np.geomspace(0.01, 1, 6), twelve.summary()["mean"][1::2]]
    )
    assert len(twelve.plot_sweep("period").lines) == 6
    assert len(twelve.plot_sweep("period", base__eta=0.01).lines) == 1


def test_negative_regret_is_not_hidden_by_log_axes():
    result = jb.simulate(jb.bandits.UCB1(), ARMS, 100, 10, comparator=jb.Fixed([1, 0]))
    assert result.plot(log=True).get_yscale() == "symlog"


def test_lai_robbins():
    (bernoulli,) = jb.bounds.lai_robbins(jb.envs.Bernoulli(losses=[0.6, 0.4, 0.4])).values()
    (gaussian,) = jb.bounds.lai_robbins(jb.envs.Gaussian(rewards=[0, 0.5], sigma=2)).values()
    assert (bernoulli(np.e), gaussian(np.e)) == pytest.approx((1 / np.log(1.5), 16))
    with pytest.raises(jb.InputError, match="needs Bernoulli"):
        jb.bounds.lai_robbins(jb.envs.RandomWalk())


@pytest.mark.parametrize(
    ("learner", "env", "at_the_horizon"),
    [
        (jb.experts.Hedge(), jb.envs.Gaussian(losses=[4, 5], bounds=(0, 10)), 10 * np.sqrt(500 * np.log(2))),
        (jb.bandits.Exp3(), ARMS, np.sqrt(4000 * np.log(2))),
        (jb.bandits.UCB1(), ARMS, 40 * np.log(1000) + 0.2 * (1 + np.pi**2 / 3)),
        (
            jb.olo.GradientDescent(),
            jb.envs.OnDomain(jb.envs.LowRank(2), jb.domains.Ball(2, 3)),
            3 * 1000**0.5,
        ),
    ],
    ids=["Hedge", "Exp3", "UCB1", "GradientDescent"],
)
def test_a_theorems_bound_lies_above_its_curve(learner, env, at_the_horizon):
    axes = jb.simulate(learner, env, 1000, 200).plot(references=jb.bounds.theorem(learner, env, 1000))
    curve, bound = (line.get_ydata() for line in axes.lines)
    assert (curve < bound).all() and bound[-1] == pytest.approx(at_the_horizon)


def test_a_notebook_gets_a_bar_with_rate_and_time_left(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "ipykernel", object())
    jb.simulate(jb.bandits.UCB1(), ARMS, 50, 100)
    assert "<00:00" in (drawn := capsys.readouterr().err) and "rounds/s" in drawn


def test_two_results_share_one_legend(labelled):
    axes = jb.simulate(jb.bandits.Thompson(), ARMS, 50, 100).plot(labelled.plot())
    assert legend_of(axes)[0] == LABELS[0] and legend_of(axes)[5:] == [
        "Thompson",
        "95% confidence band of the mean",
    ]


RATES = [0.01, 0.1, 1.0]
RECORD = {"pulls": jb.metrics.Pulls(), "reward": jb.metrics.Reward()}


def two_arms(gap):
    return jb.envs.Bernoulli(rewards=[0.5, 0.5 + gap])


@pytest.fixture(scope="module")
def grid():
    learners = [jb.bandits.UCB1(), jb.sweep(jb.bandits.Exp3(), eta=RATES)]
    axes = {"gap": [0.3, 0.1, 0.2], "horizon": [30, 300]}
    return jb.grid(learners, two_arms, **axes, runs=40, keep_curves=20, record=RECORD)


@pytest.fixture(scope="module")
def cell(grid):
    return grid.sel(gap=0.2, horizon=300)


@pytest.fixture(scope="module")
def crowded():
    labels = [
        f"Exp3 with a rather long label, number {place} of twelve" if place % 3 else f"Exp3(eta={place})"
        for place in range(12)
    ]
    learners = dict(zip(labels, map(jb.bandits.Exp3, np.geomspace(0.003, 1, 12)), strict=True))
    return jb.grid(learners, two_arms, gap=[0.0125, 0.1, 0.25], horizon=[1000, 12_000], runs=4, record=RECORD)


@pytest.fixture(scope="module")
def unfinished(tmp_path_factory):
    """The first learner has 3 runs, and the second 40."""
    out = tmp_path_factory.mktemp("unfinished")
    learners = {"slow": jb.bandits.Exp3(0.01), "fast": jb.bandits.Exp3(0.1)}
    jb.simulate({"slow": learners["slow"]}, ARMS, 50, 3, out=out)
    jb.simulate(learners, ARMS, 50, 40, out=out)
    for path in (out / "result.nc", out / "blocks" / "0" / "3-40.npz"):
        path.unlink()
    return jb.load(out)


def band_at_the_end(axes, place=0):
    x, y = axes.collections[place].get_paths()[0].vertices.T
    return y[x == x.max()].min(), y[x == x.max()].max()


def bars_of(axes):
    return np.array(axes.collections[0].get_segments())[..., 1]


def test_each_panel_has_its_own_cells_with_error_bars(grid):
    first = grid.plot(x="gap", col="horizon")
    assert [axes.get_title() for axes in first.figure.axes] == ["horizon=30", "horizon=300"]
    assert legend_of(first) == [*grid.data["learner"].values, "95% confidence interval of the mean"]
    final = grid.data["final_regret"].sel(learner="UCB1", horizon=300).sortby("gap").values
    second = first.figure.axes[1]
    np.testing.assert_allclose(second.lines[0].get_data(), [[0.1, 0.2, 0.3], final.mean(1)])
    np.testing.assert_allclose(bars_of(second).T, stats.ttest_1samp(final, 0, axis=1).confidence_interval())


def test_the_dimensions_that_are_not_named_make_lines_and_panels(grid, cell):
    first = grid.plot(gap=[0.1, 0.2])
    assert first.get_xlabel() == "Horizon" and first.get_xscale() == "log" and len(first.figure.axes) == 2
    assert legend_of(grid.plot(x="eta", horizon=30))[:3] == ["gap=0.3", "gap=0.1", "gap=0.2"]
    second = cell.plot(of="pulls").figure.axes[1]
    assert second.get_title() == "arm=1"
    np.testing.assert_array_equal(second.lines[2].get_ydata(), cell.data["pulls"][2, :, 1])
    alone = cell.plot(of="pulls", learner="UCB1")
    assert legend_of(alone)[:2] == ["arm=0", "arm=1"] and alone.get_title() == "40 runs, UCB1"
    assert cell.plot(of="pulls", arm=1).get_title() == "40 runs, arm=1"


def test_bands_come_from_all_runs_where_they_exist_and_say_so(grid, cell):
    final = np.sort(cell.data["final_regret"][0])
    spread = final.std(ddof=1)
    assert band_at_the_end(cell.plot(band="std")) == pytest.approx(final.mean() + np.array([-spread, spread]))
    kept = cell.plot(band=(0.25, 0.75))
    assert band_at_the_end(kept) == pytest.approx(np.sort(cell.data["curves"][0, :, -1])[[4, 14]])
    assert legend_of(kept)[-1] == "25% to 75% quantiles of the first 20 runs"
    every = grid.plot(band="quantiles", gap=0.2)
    assert bars_of(every)[1] == pytest.approx(final[[3, 35]])
    assert legend_of(every)[-1] == "10% to 90% quantiles of all runs"
    assert legend_of(grid.plot(of="reward", band="quantiles", gap=0.2))[-1].endswith("the first 20 runs")
    assert not cell.plot(band=None).collections


@pytest.mark.parametrize(("log", "scales"), [("x", ("log", "linear")), ("y", ("linear", "log"))])
def test_either_axis_is_logarithmic_alone(log, scales, grid):
    axes = grid.plot(log=log, gap=0.2)
    assert (axes.get_xscale(), axes.get_yscale()) == scales


def test_growth_is_drawn_on_log_axes_with_its_references(grid):
    growth = jb.Growth(list(grid.sel(gap=0.2).cells.values()))
    axes = growth.plot(references={"√T": np.sqrt})
    assert axes.get_xscale() == axes.get_yscale() == "log" and "√T" in legend_of(axes)
    np.testing.assert_allclose(axes.lines[0].get_ydata(), grid.summary()["mean"][0.2, :, "UCB1"])
    np.testing.assert_allclose(axes.lines[-1].get_ydata()[[0, -1]] ** 2, [30, 300])


def test_a_heat_map_has_a_panel_for_each_learner_and_one_scale(grid):
    *panels, _ = grid.heatmap(x="horizon", y="gap").figure.axes
    means = grid.data["final_regret"].mean("run").values
    for axes, expected in zip(panels, means, strict=True):
        np.testing.assert_allclose(axes.collections[0].get_array(), expected)
        assert axes.collections[0].get_clim() == pytest.approx((means.min(), means.max()))
    assert [label.get_text() for label in panels[0].get_yticklabels()] == ["0.3", "0.1", "0.2"]
    assert float(panels[0].texts[1].get_text()) == pytest.approx(means[0, 0, 1], rel=0.01)


def test_missing_cells_and_learners_leave_gaps(grid):
    cells = {key: result for key, result in grid.cells.items() if key != (0.1, 300)}
    cells[0.3, 30] = jb.Result(cells[0.3, 30].data.isel(learner=[1, 2, 3]))
    holed = jb.Grid(grid.axes, cells, missing=1)
    figure = holed.plot(x="t", col="gap", row="horizon").figure
    assert [len(axes.lines) for axes in figure.axes] == [3, 4, 4, 4, 0, 4]
    looks = {(line.get_label(), line.get_color(), line.get_marker()) for line in figure.findobj(plt.Line2D)}
    assert len([label for label, *_ in looks if label == "Exp3(eta=1)"]) == 1
    assert figure.get_suptitle().startswith("Unfinished")
    assert holed.heatmap(learner="UCB1").collections[0].get_array().mask.sum() == 2
    assert holed.table("gap", "latex").count("--") == 5


def test_an_unfinished_result_is_drawn_from_the_runs_that_it_has(unfinished):
    slow = unfinished.final_regrets()["slow"]
    axes = unfinished.plot()
    assert axes.get_title().startswith("Unfinished: 3 to 40 runs")
    assert band_at_the_end(axes) == pytest.approx(stats.ttest_1samp(slow, 0).confidence_interval())
    assert band_at_the_end(unfinished.plot(band="quantiles")) == pytest.approx((slow.min(), slow.max()))
    np.testing.assert_allclose(unfinished.plot_tail().lines[0].get_data(), [np.sort(slow), [1, 2 / 3, 1 / 3]])
    assert "(unfinished, n=3)" in unfinished.table(format="latex")


def test_swept_fields_are_coordinates_along_learner(grid):
    np.testing.assert_array_equal(grid.data["eta"], [np.nan, *RATES])
    assert grid.data["eta"].dims == ("learner",) and "c" not in grid.data.coords
    learners = [jb.bandits.Exp3(), jb.sweep(jb.bandits.Exp3(), eta=RATES)]
    named_alike = jb.grid(learners, lambda eta: ARMS, eta=[1], horizon=[30, 300])
    np.testing.assert_array_equal(named_alike.data["learner_eta"], [np.nan, *RATES])


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("plot", {"x": "horizn"}, "x is 'horizn'.*Did you mean 'horizon'"),
        ("plot", {"of": "puls"}, "Did you mean 'pulls'"),
        ("plot", {"arm": 0}, "A keyword is 'arm'"),
        ("plot", {"gap": 0.5}, r"gap is 0.5, but must be one of \[0.3"),
        ("plot", {"x": "gap", "col": "gap"}, "x and col both name gap"),
        ("plot", {"x": "t", "of": "pulls"}, "leaves over arm. Choose one value, as in arm=1"),
        ("plot", {"band": "sd"}, "Did you mean 'std'"),
        ("plot", {"band": 0.9}, "two levels"),
        ("plot", {"log": "z"}, "log must be"),
        ("plot", {"x": "learner", "log": "x"}, "not an axis of numbers"),
        ("plot", {"width": 234}, "in inches"),
        ("plot", {"x": "t", "col": "gap", "row": "horizon", "width": 2}, "3 columns of panels need"),
        ("heatmap", {"gap": 0.1, "horizon": 30}, "needs two dimensions"),
        ("table", {"columns": "gaps"}, "Did you mean 'gap'"),
        ("table", {"best": "least"}, "lowest, highest"),
        ("table", {"format": "tex"}, "Did you mean"),
    ],
)
def test_bad_options_are_named(method, options, message, grid):
    with pytest.raises(jb.InputError, match=message):
        getattr(grid, method)(**options)
    assert not plt.get_fignums()


def drawn_texts(figure, monkeypatch):
    """With their boxes. A figure also holds texts that it does not draw."""
    texts = {}
    draw = Text.draw

    def recording(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text():
            texts[text] = text.get_window_extent(renderer).frozen()

    monkeypatch.setattr(Text, "draw", recording)
    figure.draw_without_rendering()
    return texts


PAGES = {
    "two learners": lambda grid, width: grid.plot(
        x="t", gap=0.1, horizon=12_000, learner=grid.data["learner"].values[:2], width=width
    ),
    "panels": lambda grid, width: grid.plot(x="horizon", col="gap", log=True, width=width),
    "names": lambda grid, width: grid.plot(x="learner", gap=0.1, width=width),
    "heat map": lambda grid, width: grid.heatmap(x="gap", y="learner", horizon=1000, log=True, width=width),
    "rows": lambda grid, width: grid.plot(x="t", col="gap", row="horizon", band="quantiles", width=width),
    "own ranges": lambda grid, width: grid.plot(of="reward", x="eta", col="gap", sharey=False, width=width),
    "heat maps": lambda grid, width: grid.heatmap(width=width),
    "tails": lambda grid, width: grid.plot_tail(horizon=12_000, width=width),
}


@pytest.mark.parametrize("width", [3.25, pytest.param(6.75, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "name", [*list(PAGES)[:4], *(pytest.param(name, marks=pytest.mark.slow) for name in list(PAGES)[4:])]
)
def test_nothing_overlaps_or_is_cut_off(name, width, crowded, monkeypatch):
    figure = PAGES[name](crowded, width).figure
    texts = drawn_texts(figure, monkeypatch)
    assert figure.get_figwidth() == width and figure.get_figheight() < 9 and len(texts) > 10
    legends = {legend: legend.get_window_extent() for legend in figure.legends}
    for part, box in (texts | legends).items():
        assert all(figure.bbox.contains(*corner) for corner in box.corners()), part
    for (one, box), (other, other_box) in itertools.combinations(texts.items(), 2):
        assert not box.overlaps(other_box), (one, other)
    for axes in figure.axes:
        for part, box in (texts | legends).items():
            is_a_value = part in axes.texts and not isinstance(part, plt.Annotation)
            assert is_a_value or not box.overlaps(axes.bbox), part
    assert (figure.axes[0].bbox.size / figure.dpi > 0.5).all()


def test_a_legend_that_would_cover_a_line_goes_beside_the_axes(cell):
    assert cell.plot().figure.get_figwidth() == plt.rcParams["figure.figsize"][0]
    axes = cell.plot(references={"everywhere": lambda t: 100 * (np.arange(len(t)) % 2)})
    axes.figure.draw_without_rendering()
    assert axes.get_legend().get_window_extent().x0 >= axes.bbox.x1


def test_a_second_result_joins_the_legend_below(cell, labelled):
    axes = labelled.plot(cell.plot(width=3.25))
    assert len(legend_of(axes)) == 4 + len(LABELS) + 1 and axes.get_legend() is None


def test_labels_stay_text_in_titles_and_ticks(labelled, monkeypatch):
    worlds = jb.Grid.of(["environment"], {(label,): labelled for label in LABELS[1:3]})
    # Typesetting this label would raise an error.
    for draw in (worlds.heatmap, lambda: worlds.plot(x="learner", row="environment", ylabel=LABELS[1])):
        texts = drawn_texts(draw().figure, monkeypatch)
        assert sum("x^" in text.get_text() for text in texts) >= 2


@pytest.mark.parametrize(
    ("mean", "stderr", "expected"),
    [
        (292.4, 5.2, "292 ± 5"),
        (292.44, 1.23, "292.4 ± 1.2"),
        (2923, 47, "2920 ± 50"),
        (-0.00001, 0.003, "0.000 ± 0.003"),
        (2.5, 1e-16, "2.5 ± 0"),
        (2.5, np.nan, "2.5"),
    ],
)
def test_the_standard_error_sets_the_digits(mean, stderr, expected):
    assert str(Estimate(mean, stderr, False, None)) == expected


def test_the_best_and_its_ties_are_those_of_a_paired_test(crowded):
    rows = json.loads(crowded.table("gap", "json", horizon=1000))
    differs_unpaired = False
    for gap in crowded.axes["gap"]:
        final = crowded.sel(gap=gap, horizon=1000).data["final_regret"].values
        leader = final[final.mean(1).argmin()]
        ties = [(own == leader).all() or stats.ttest_rel(own, leader).pvalue >= 0.05 for own in final]
        assert [row[f"gap={gap}"]["best"] for row in rows] == ties
        assert [row[f"gap={gap}"]["mean"] for row in rows] == pytest.approx(final.mean(1))
        differs_unpaired |= ties != [stats.ttest_ind(own, leader).pvalue >= 0.05 for own in final]
    assert differs_unpaired


def test_a_recorded_quantity_is_ranked_only_in_a_given_direction(cell):
    assert "*" not in cell.table(of="reward")
    rows = json.loads(cell.table(format="json", of="reward", best="highest"))
    ranked = sorted((row["reward"] for row in rows), key=lambda estimate: estimate["mean"])
    assert ranked[-1]["best"] and not ranked[0]["best"]


def test_every_format_marks_the_best_and_keeps_labels_as_text(labelled):
    worlds = jb.Grid.of(["environment"], {(label,): labelled for label in ("=<i>", "η₁ ≤ √T")})
    text = json.loads(worlds.table(format="json"))[0]["=<i>"]["text"]
    assert worlds.table().count(f"{text} *") == 10 and "\x1b" not in worlds.table()
    header, *rows = csv.reader(io.StringIO(worlds.table(format="csv")))
    assert header[1] == "'=<i>" and rows[2] == ["'=1+1", f"{text} *", f"{text} *"]
    page = worlds.table(format="html")
    assert page.count("<b>") == page.count(f"<b>{text}</b>") == 10 and "<i>" not in page
    latex = worlds.table(format="latex")
    assert latex.isascii() and r"$\eta$\textsubscript{1} $\leq$ $\surd$T" in latex
    assert latex.count(r"$\mathbf{" + text.replace("±", r"\pm") + "}$") == 10


def test_the_command_line_draws_and_tabulates_a_grid(grid, tmp_path):
    def invoke(command, options):
        return CliRunner().invoke(app, [command, str(tmp_path / "grid.nc"), *options.split()])

    grid.save(tmp_path / "grid.nc")
    printed = invoke("summary", "--of pulls --best highest --columns horizon --select arm=1").stdout
    assert printed == grid.table("horizon", of="pulls", best="highest", arm=1) + "\n"
    options = "--of reward --x gap --col horizon --band 0.25,0.75 --log-y --width 3.25"
    with plt.rc_context({"svg.fonttype": "none"}):
        assert invoke("plot", f"{options} --out {tmp_path / 'a.svg'}").exit_code == 0
    drawing = (tmp_path / "a.svg").read_text("utf-8")
    assert all(part in drawing for part in ('width="234pt"', ">reward<", ">gap<", ">horizon=300<", "25% to"))
    for command, options, message in (
        ("plot", "--y gap", "Choose one of --kind curves and --y"),
        ("plot", "--select gap", "NAME=VALUE"),
        ("plot", "--select width=3", "an option's name"),
        ("summary", "--table --growth", "Choose one of"),
    ):
        refused = invoke(command, options)
        assert refused.exit_code == 2 and message in refused.stderr
