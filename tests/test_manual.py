"""The manual is complete, and its code runs."""

import re
import runpy
from pathlib import Path

import pytest

import tidyuq as tq

ROOT = Path(__file__).parents[1]
NUMBER = r"\d+\.?\d*"


def test_the_reference_lists_every_public_name_once():
    text = (ROOT / "docs" / "reference.rst").read_text(encoding="utf-8")
    data_sets = [f"datasets.{name}" for name in tq.datasets.__all__]
    public = {*tq.__all__, "map", *data_sets} - {"datasets"}
    assert sorted(re.findall(r"^   ([\w.]+)$", text, re.MULTILINE)) == sorted(public)


PAGES = [
    path
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```text" in path.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_a_pages_code_runs_and_prints_what_the_page_shows(page, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8")
    exec("".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
    shown = "".join(re.findall(r"```text\n(.*?)```", text, re.DOTALL))
    printed = capsys.readouterr().out
    assert re.sub(NUMBER, "", printed).split() == re.sub(NUMBER, "", shown).split()
    # A forest's last digits change with scikit-learn's version.
    found, expected = (list(map(float, re.findall(NUMBER, one))) for one in (printed, shown))
    assert found == pytest.approx(expected, rel=0.02)


# The quickstart has a test of its own.
@pytest.mark.parametrize(
    "name", sorted({path.stem for path in (ROOT / "vignettes").glob("*.py")} - {"quickstart"})
)
def test_each_vignette_runs_without_a_warning_and_writes_no_file(name, tmp_path, monkeypatch):
    if name == "ensembles":
        pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "vignettes" / f"{name}.py"))
    assert not list(tmp_path.iterdir())
