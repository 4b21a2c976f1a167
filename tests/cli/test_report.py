import base64
import os
import re
import shutil
import subprocess
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner
from matplotlib.figure import Figure

from codesearch import ECOCSearch, plots
from codesearch.cli import main
from codesearch.report import words
from codesearch.report.wording.kinds import wording_of
from codesearch.storage.run_folder import read_record
from codesearch.storage.run_record import CheckFacts

NAMES = ["<b>bold</b>", "$x^$", "café", "中文", "=1+1", "</svg><script>"]


@pytest.fixture(scope="module")
def page(blobs, tmp_path_factory):
    X, y = blobs(6, spread=0.8)
    with chdir(tmp_path_factory.mktemp("report")):
        np.savez("<i>data.npz", X=X, y=np.array(NAMES)[y])
        line = "optimize --data <i>data.npz --learner linear --C 1 --evaluations 50 --pareto"
        assert CliRunner().invoke(main, f"{line} --no-refit --out run").exit_code == 0
        return Path("run/report.html").resolve()


def test_names_stay_text_in_every_picture_and_nothing_is_fetched(page):
    html = page.read_text()
    sources = re.findall(r'(?:src|href)="([^"]*)"', html)
    pictures = [
        base64.b64decode(source.removeprefix("data:image/svg+xml;base64,"), validate=True)
        for source in sources
    ]
    texts = [set(ElementTree.fromstring(picture).itertext()) for picture in pictures]
    assert len(pictures) == 9
    assert sum(set(NAMES) <= own for own in texts) == 2
    assert not re.search("<(b|i|script)>", html)
    assert "'=1+1" in page.with_name("matrix.csv").read_text()


def test_the_page_opens_in_chromium_and_fits_a_phone(page, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        pytest.skip("Chromium is not installed")
    probe = """<script>onload = () => { document.body.style.width = "343px";
        document.title = JSON.stringify([
        [...document.images].every(image => image.naturalWidth > 0),
        document.body.scrollWidth <= 375,
        document.querySelectorAll("b, i").length]) }</script>"""
    (tmp_path / "probe.html").write_text(page.read_text() + probe)
    flags = "--headless --disable-gpu --disable-quic --no-first-run"
    flags += " --disable-background-networking --disable-component-update --disable-sync"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        browser,
        *flags.split(),
        f"--user-data-dir={tmp_path / 'profile'}",
        "--dump-dom",
        (tmp_path / "probe.html").as_uri(),
    ]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert "<title>[true,true,0]</title>" in shown
    assert "A classifier for &lt;i&gt;data.npz" in shown


def test_the_public_plots_draw_the_searchs_own_figures(blobs):
    search = ECOCSearch("linear", C=1, decoder="loss-weighted", max_evaluations=50, refit=False)
    search.set_params(pareto=True).fit(*blobs())
    matrix, history, comparison, front = Figure().subplots(4)
    assert plots.plot_matrix(search.best_matrix_, search.classes_, ax=matrix) is matrix
    assert np.array_equal(matrix.images[0].get_array(), search.best_matrix_)
    line = plots.plot_history(search.history_, ax=history).lines[0]
    assert line.get_ydata()[-1] == search.history_[-1]["best_score"]
    bars = plots.plot_comparison(search.comparison_, ax=comparison).patches
    assert [bar.get_width() for bar in bars] == [line["check_score"] for line in search.comparison_]
    assert len(plots.plot_front(search.front_, ax=front).texts) == len(search.front_)


def test_a_difference_that_rounds_to_zero_has_no_minus_sign():
    shown = [words.metric_value(value, "error", "+") for value in (-0.0, -1e-17, -2e-5)]
    assert shown == ["+0.00%", "+0.00%", "-0.002%"]


def test_a_footnote_says_when_codes_are_judged_on_different_rows():
    record = read_record(Path(__file__).parents[1] / "storage/stored/1/run")
    facts = {"n_rows": 9, "n_groups": 3, "optimism": 0, "is_weighted": False, "plain_error": 0.1}
    for can_choose in (True, False):
        checked = CheckFacts(**facts, can_choose=can_choose, baseline=0.5, never_predicted=[])
        notes = " ".join(wording_of(replace(record, validation=checked)).footnotes())
        assert ("judged on fewer rows" in notes) != can_choose
