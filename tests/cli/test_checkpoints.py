import json
from pathlib import Path

import numpy as np
import pytest

from codesearch import load
from codesearch.codes.decoders import fitted
from codesearch.core import memo
from codesearch.learners.hmlsvm.trainer import TreeTrainer
from codesearch.learners.kernel.trainer import KernelTrainer
from codesearch.learners.linear.trainer import LinearTrainer
from codesearch.storage import work_file
from codesearch.training.dense import tuning

pytestmark = pytest.mark.usefixtures("no_pictures")

TRAINERS = {"kernel": KernelTrainer, "linear": LinearTrainer, "hmlsvm": TreeTrainer}


class Killed(BaseException):
    """Nothing catches it, so nothing is saved on the way out."""


def outcome(folder):
    comparison = json.loads(Path(folder, "result.json").read_text())["comparison"]
    return Path(folder, "model.json").read_text(), comparison


@pytest.mark.parametrize("learner", TRAINERS)
def test_a_kill_in_tuning_or_validation_repeats_no_fit(learner, cli, files, monkeypatch):
    line = f"optimize --data train.npz --learner {learner} --no-refit --evaluations 30 --jobs 1"
    line += " --columns 4 --views " + ("standard,ranked" if learner == "kernel" else "none")
    fits, kill_at, real = [], [], TRAINERS[learner].train

    def train(self, signs, folds=None, scored=True):
        if self.recipe and not scored:
            if kill_at and len(fits) == kill_at[0]:
                raise Killed(kill_at.pop(0))
            fits.append(1)
        return real(self, signs, folds, scored)

    monkeypatch.setattr(TRAINERS[learner], "train", train)
    cli(f"{line} --out whole")
    n_fits = len(fits)
    fits.clear()
    kill_at += [2, n_fits - 1]
    monkeypatch.setattr(work_file, "_QUIET_SECONDS", 0)
    for _ in range(2):
        with pytest.raises(Killed):
            cli(f"{line} --out parts --resume")
        assert Path("parts/work.sqlite").exists()
    cli(f"{line} --out parts --resume")
    assert len(fits) == n_fits
    assert outcome("parts") == outcome("whole")
    assert not Path("parts/work.sqlite").exists()


def test_a_resumed_run_learns_no_decoder_or_student_again(cli, files, monkeypatch):
    line = "optimize --data train.npz --learner linear --C 1 --columns 4 --evaluations 30 --resume"
    cli(f"{line} --out whole")
    monkeypatch.setattr(work_file, "_QUIET_SECONDS", 0)

    def kill(*_):
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr("codesearch.training.run._judged", kill)
        cli(f"{line} --out parts")
    for name in ("learn_correction", "fit_lda"):
        monkeypatch.setattr(fitted, name, kill)
    monkeypatch.setattr("codesearch.training.distillation.network.Network._descended", kill)
    cli(f"{line} --out parts")
    assert outcome("parts") == outcome("whole")


def test_ctrl_c_during_tuning_gives_a_model_and_the_run_goes_on(cli, files, monkeypatch):
    line = "optimize --data train.npz --evaluations 30 --views standard,whitened --resume"

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(tuning, "_climb", interrupt)
        cli(f"{line} --out parts", 130)
    assert load("parts").score(*files[2:]) > 0.7
    cli(f"{line} --out parts")
    cli(f"{line} --out whole")
    assert outcome("parts") == outcome("whole")


def test_results_come_back_as_they_were_kept_and_damage_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(work_file, "_QUIET_SECONDS", 0)
    path, table = tmp_path / "work", np.arange(6.0).reshape(2, 3)
    with work_file.keeping_work(path, resume=False):
        key = memo.key_of(lambda: ("name", table))
        assert key != memo.key_of(lambda: ("name", table.T))
        memo.remembered(key, lambda: [table.T, np.float32(0.1), None, [np.empty((0, 2)), 0.1]])
    with work_file.keeping_work(path, resume=True):
        turned, number, nothing, (empty, tenth) = memo.remembered(key, pytest.fail)
    assert np.array_equal(turned, table.T) and turned.flags.f_contiguous
    assert (number, number.dtype, nothing, empty.shape, tenth) == (0.1, "f4", None, (0, 2), 0.1)
    path.write_text("not a database" * 100)
    with pytest.raises(ValueError, match="delete that file"), work_file.keeping_work(path, True):
        pass
    with work_file.keeping_work(path, resume=False):
        assert not memo.is_known(key)
