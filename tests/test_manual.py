"""The manual's links, and the examples that start from the demo's damaged ECG."""

import re
import runpy
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest

from reservoir_ebm.cli import main

ROOT = Path(__file__).parents[1]
OF_A_COHORT = ["filled/cohort.csv", "filled/cohort.html", "reports/damaged.csv.json"]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page, language):
    text = (ROOT / page).read_text("utf-8")
    return "".join(re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL))


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.fixture
def after_the_demo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("outputs/demo").mkdir(parents=True)
    demo = runpy.run_path(str(ROOT / "scripts" / "demo_fill.py"))
    demo["write_damaged"](Path("outputs/demo/damaged.csv"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / name if name else page
        assert target.is_file(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


@pytest.mark.usefixtures("after_the_demo")
@pytest.mark.parametrize(
    ("page", "written"),
    [
        ("filling", ["filled.csv", "filled.html", "marked.edf", *OF_A_COHORT]),
        ("formats", ["filled.edf"]),
        ("hrv", ["hrv.csv", "beats/damaged.csv.rr.txt"]),
    ],
)
def test_the_commands_write_what_the_page_says(page, written):
    for line in examples(f"docs/{page}.md", "sh").splitlines():
        program, *arguments = words = shlex.split(line, comments=True)
        if program != "reservoir-ebm":
            subprocess.run(words, check=True)
            continue
        with pytest.raises(SystemExit) as stop:
            main(arguments)
        assert not stop.value.code, line
    assert all(Path(name).stat().st_size for name in written)


@pytest.mark.usefixtures("after_the_demo")
@pytest.mark.parametrize("page", ["README", "docs/beats", "docs/hrv"])
def test_the_python_examples_fill_gaps(page):
    names = {}
    exec(examples(f"{page}.md", "python"), names)
    assert {gap.verdict for gap in names["result"].gaps} & {"reliable", "uncertain"}


@pytest.mark.usefixtures("after_the_demo")
def test_the_python_pages_examples_run():
    names = {}
    exec(examples("docs/python.md", "python"), names)
    assert names["filled"].shape == names["signal"].shape
    assert np.isfinite(names["filled"]).all()
    assert np.isfinite(names["rmssd_ms"]).all()
    assert Path("filled.edf").is_file()
