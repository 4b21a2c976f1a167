import json
import signal
import sys
import time
from pathlib import Path

import pytest
from forked import python_module

from codesearch import load
from codesearch.storage import checkpoint
from codesearch.storage.folder_lock import locked

pytestmark = pytest.mark.usefixtures("no_pictures")

TUNED = "optimize --data train.npz --learner linear --no-refit --jobs 1"
RUN = f"{TUNED} --C 1 --decoder loss-weighted"

# At the call that the file "when" names, it raises that signal. For 0 it waits to be killed.
SIGNALLING = """
import pathlib, signal, time
from codesearch.storage import checkpoint
checkpoint._SECONDS_BETWEEN = 0
# A job that a shell starts in the background inherits a deaf ear to Ctrl-C.
signal.signal(signal.SIGINT, signal.default_int_handler)
calls, when = [], pathlib.Path("when")
at, number = map(int, when.read_text().split()) if when.exists() else (0, 0)
def objective(candidate):
    calls.append(1)
    if len(calls) == at:
        when.unlink()
        signal.raise_signal(number) if number else time.sleep(60)
    return candidate.smoothed_error
"""


def outcome(folder):
    record = json.loads(Path(folder, "result.json").read_text())
    history = [{**line, "seconds": None} for line in record["history"]]
    return Path(folder, "model.json").read_text(), history, record["comparison"]


@pytest.mark.parametrize(
    "line",
    [TUNED, f"{RUN} --pareto", f"{RUN} --objective holdout --method genetic"],
    ids=["tuned", "front", "genetic"],
)
def test_a_larger_budget_extends_a_run_exactly(line, cli, files):
    cli(f"{line} --evaluations 1300 --out whole")
    cli(f"{line} --evaluations 700 --out parts --resume")
    cli(f"{line} --evaluations 1300 --out parts --resume --jobs 2")
    assert outcome("parts") == outcome("whole")


def test_a_run_that_is_killed_and_signalled_ends_as_if_it_never_was(cli, files, monkeypatch):
    monkeypatch.setattr(checkpoint, "_SECONDS_BETWEEN", checkpoint._SECONDS_BETWEEN)
    Path("own.py").write_text(SIGNALLING)
    line = f"{TUNED} --decoder lda --objective own.py --evaluations 2500 --resume --out"
    cli(f"{line} whole")
    for at, number, status in [
        (5, 0, None),
        (600, 0, None),
        (500, signal.SIGTERM, 143),
        (500, signal.SIGINT, 130),
    ]:
        Path("when").write_text(f"{at} {number:d}")
        process = python_module("codesearch", *line.split(), "parts", output=Path("output"))
        if status is None:
            while Path("when").exists():
                assert process.poll() is None
                time.sleep(0.02)
            process.kill()
        assert process.wait() == (status or (1 if sys.platform == "win32" else -9))
        assert "Traceback" not in Path("output").read_text("utf-8")
        if status is not None:
            assert load("parts").score(*files[2:]) > 0.6
    cli(f"{line} parts")
    assert outcome("parts") == outcome("whole")
    assert json.loads(Path("parts/result.json").read_text())["status"] == "finished"


def test_resuming_with_other_data_or_settings_says_what_differs(cli, files):
    cli(f"{RUN} --evaluations 700 --out run")
    before = outcome("run")
    refusal = cli(f"{RUN.replace('train', 'test')} --seed 4 --out run --resume", 2).stderr
    assert "--data has other contents; --seed was 0, and is now 4" in refusal
    assert "can only grow" in cli(f"{RUN} --evaluations 20 --out run --resume", 2).stderr
    Path("run/checkpoint.json").write_text("{")
    assert "damaged" in cli(f"{RUN} --out run --resume", 2).stderr
    assert outcome("run") == before


def test_two_processes_never_write_one_folder(cli, files):
    with locked(Path("run")):
        assert "Another process" in cli(f"{RUN} --out run --force", 2).stderr


def test_a_full_disk_is_reported_and_the_run_resumes(cli, files, monkeypatch):
    cli(f"{RUN} --evaluations 1300 --out whole")
    writes, real = [], checkpoint.Checkpoint.write

    def write(self):
        writes.append(1)
        with monkeypatch.context() as patch:
            if len(writes) > 4:
                patch.setattr("os.fsync", no_space)
            real(self)

    def no_space(descriptor):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "_SECONDS_BETWEEN", 0)
        patch.setattr(checkpoint.Checkpoint, "write", write)
        assert "Free some disk space" in cli(f"{RUN} --evaluations 1300 --out parts", 2).stderr
    cli(f"{RUN} --evaluations 1300 --out parts --resume")
    assert outcome("parts") == outcome("whole")


def test_start_from_a_run(cli, files):
    cli(f"{RUN} --evaluations 300 --objective literal --out first")
    cli(f"{RUN} --evaluations 1 --objective literal --start-from first --out second")
    assert Path("second/matrix.csv").read_text() == Path("first/matrix.csv").read_text()


def test_a_failed_extension_leaves_the_finished_model(cli, files):
    Path("own.py").write_text(
        "import os\ndef objective(c):\n"
        "    return float(os.path.exists('fail') and 'nan') + c.cost\n"
    )
    cli(f"{RUN} --objective own.py --evaluations 700 --out run")
    before = outcome("run")
    Path("fail").touch()
    assert "returned nan" in cli("optimize --evaluations 900 --out run --resume", 2).stderr
    assert outcome("run") == before
    cli(f"{RUN} --objective own.py --out new", 2)
    Path("fail").unlink()
    cli(f"{RUN} --objective own.py --evaluations 20 --out new")


def test_a_resume_takes_what_is_left_out_from_the_folder(cli, files):
    cli(f"{RUN} --seed 3 --evaluations 1300 --out whole")
    cli(f"{RUN} --seed 3 --evaluations 700 --out parts")
    before = outcome("parts")
    cli("optimize --out parts --resume")
    assert outcome("parts") == before
    cli("optimize --evaluations 1300 --out parts --resume")
    assert outcome("parts") == outcome("whole")
    assert "--seed was 3, and is now 0" in cli("optimize --seed 0 --out parts --resume", 2).stderr
    assert "--data FILE" in cli("optimize --out empty --resume", 2).stderr
