import doctest
import importlib
import importlib.util
import pkgutil
import re
import shlex
import tomllib
from pathlib import Path

import jax
import pytest
import typer
from markdown_it import MarkdownIt
from typer.testing import CliRunner

import jaxbandits as jb
from docs import generate
from jaxbandits.cli import cluster
from jaxbandits.cli.main import TEMPLATE, app
from tests.helpers import ROOT
from tests.marks import slow_except

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
QUICK_PAGES = ("writing-a-learner.md", "environments.md")


def blocks_of(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def spans_of(page):
    return [span for block in blocks_of(page) for span in block.children or ()]


def check_that_it_exists(words):
    """For commands that are too long to run here, and for those in a sentence."""
    match words:
        case ["make", *targets]:
            assert set(targets) <= set(re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.M))
        case ["python", "-m", module, *_]:
            assert module.rsplit(".")[-1].isupper() or importlib.util.find_spec(module), module
        case ["python", script, *_]:
            assert (ROOT / script).exists(), script
        case ["pip", "install", *wanted]:
            extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
            assert {name for each in wanted for name in re.findall(r"(?<=[\[,])\w+", each)} <= extras.keys()
        case ["jaxbandits", name, *arguments] if not name.startswith("-"):
            options = typer.main.get_command(app).commands[name].params
            assert {word for word in arguments if word.startswith("--")} <= {
                flag for option in options for flag in option.opts
            }
        case _:
            return False
    return True


def run_shell(script):
    for words in filter(None, (shlex.split(line, comments=True) for line in script.splitlines())):
        if words[0] == "srun":
            words = words[words.index("jaxbandits") :]
        if words[0] == "jaxbandits":
            done = CliRunner().invoke(app, words[1:], catch_exceptions=False)
            assert done.exit_code == 0, (words, done.stderr)
        else:
            assert check_that_it_exists(words), f"{words} is neither run nor checked"


def play(page):
    """Follow a page from top to bottom, in the current folder."""
    names, unused, before = {"jb": jb, "__name__": __name__}, set(), ""
    if page.name == "gpus-and-clusters.md":
        Path("study.toml").write_bytes(TEMPLATE.read_bytes())
    for block in blocks_of(page):
        if block.type == "inline":
            before = block.content
        if block.type != "fence":
            continue
        unused = {name for name in unused if name not in block.content}
        if block.info == "python":
            # The blank lines put the page's own line numbers in a traceback.
            exec(compile("\n" * (block.map[0] + 1) + block.content, page, "exec"), names)
        elif block.info == "sh":
            run_shell(block.content)
        elif block.info in ("csv", "toml"):
            named = re.search(rf"`([\w-]+\.{block.info})`:$", before)
            assert named, f"the sentence before line {block.map[0] + 1} must end with the file's name"
            Path(named[1]).write_text(block.content, "utf-8")
            unused.add(named[1])
        else:
            assert block.info == "text", f"line {block.map[0] + 1} opens a block that nothing runs"
    assert not unused


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # There is no cluster to join. tests/engine/test_hosts.py joins two real processes.
    monkeypatch.setattr(cluster, "join_hosts", lambda *arguments: None)


@pytest.mark.default_xla
@pytest.mark.parametrize("name", slow_except([page.name for page in PAGES], *QUICK_PAGES))
def test_examples_run_as_written(name, empty_folder):
    play(next(page for page in PAGES if page.name == name))


@each_page
def test_commands_in_sentences_exist(page):
    for span in spans_of(page):
        if span.type == "code_inline":
            check_that_it_exists(span.content.split())


@each_page
def test_links_and_images_lead_somewhere(page):
    targets = [span.attrs.get("href") or span.attrs.get("src") for span in spans_of(page)]
    for target in filter(None, targets + re.findall(r'<img src="(.*?)"', page.read_text("utf-8"))):
        if not re.match("https?:", target):
            name, _, anchor = target.partition("#")
            file = page.parent / (name or page.name)
            assert file.exists(), target
            headings = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.M) if anchor else [""]
            assert anchor in [re.sub(r"[^\w-]", "", each.lower().replace(" ", "-")) for each in headings], (
                target
            )


def test_the_architecture_names_files_that_exist():
    named = re.findall(r"`([\w/]+\.pyi?)`", (ROOT / "docs" / "architecture.md").read_text("utf-8"))
    assert named
    for name in named:
        assert any(any((ROOT / package).rglob(name)) for package in ("jaxbandits", "kernels")), name


def test_the_readme_lists_every_page():
    linked = {ROOT / span.attrs["href"] for span in spans_of(ROOT / "README.md") if span.type == "link_open"}
    assert set(PAGES) - linked == {ROOT / "README.md"}


@pytest.mark.slow
def test_docstring_examples():
    modules = [
        importlib.import_module(found.name) for found in pkgutil.walk_packages(jb.__path__, "jaxbandits.")
    ]
    outcomes = [doctest.testmod(module, extraglobs={"jb": jb, "jax": jax}) for module in modules]
    assert sum(outcome.attempted for outcome in outcomes) > 20
    assert not any(outcome.failed for outcome in outcomes)


def test_the_table_of_algorithms_is_current():
    is_current = generate.PAGE.read_text("utf-8") == generate.page(generate.stated_back_ends())
    assert is_current, "Run: python -m docs.generate"


@pytest.mark.parametrize("name", slow_except(generate.LEARNERS, "Thompson"))
def test_the_table_gives_the_back_ends_that_a_learner_has(name):
    assert generate.stated_back_ends()[name] == generate.derived_back_ends(name), "python -m docs.generate"


def test_a_learner_without_a_section_is_named(monkeypatch):
    monkeypatch.setattr(jb.bandits.Exp3, "__doc__", jb.bandits.Exp3.__doc__.replace("Departures:", "Notes:"))
    with pytest.raises(ValueError, match="Exp3's docstring has no section Departures"):
        generate.page({})
