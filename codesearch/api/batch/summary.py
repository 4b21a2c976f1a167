"""A batch's tables: one row for each job, and the methods ranked over seeds."""

import statistics
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from codesearch.api.batch.batch_file import BatchJob
from codesearch.core.errors import InputError
from codesearch.core.options import FLAGS
from codesearch.files.atomic import atomic_write, make_folder
from codesearch.files.writing import write_table
from codesearch.report.filling import write_page
from codesearch.storage.folder_lock import locked
from codesearch.storage.run_folder import read_record
from codesearch.training.dense.learner_plans import default_learner

Row = dict[str, Any]

FAILURE = "failure.txt"
_ALWAYS_SHOWN = ("data", "learner", "objective", "metric", "seed")
_FIGURES = ("code", "decoder", "n_columns", "cost", "test_error")
_RESULTS = (
    *_FIGURES,
    "check_score",
    "check_score_se",
    "chosen_C",
    "chosen_gamma",
    "matrices_scored",
    "seconds",
    "chosen_learner",
)
# Check figures that differ in one of these settings measure different things.
_YARDSTICKS = ("target", "costs", "groups", "row_weights", "class_weight")
_RANKING = ("data", "rank", "method", "figure", "mean", "std", "seeds", "winners")


def note_outcome(folder: Path, reason: str | None) -> None:
    """Keep why a job failed in its own folder, where every shard can see it."""
    if reason is None:
        (folder / FAILURE).unlink(missing_ok=True)
        return
    make_folder(folder)
    with atomic_write(folder / FAILURE) as stream:
        stream.write(reason.encode(errors="replace").decode() + "\n")


def write_summary(jobs: list[BatchJob], out: Path) -> list[Row]:
    """Write the tables and the index page from what the job folders hold now."""
    shown = [
        name
        for name, flag in FLAGS.items()
        if name in _ALWAYS_SHOWN or any(getattr(job.options, name) != flag.default for job in jobs)
    ]
    with locked(out, wait=120):
        rows = [_row(job, out / job.name, shown) for job in jobs]
        write_table(out / "summary.csv", list(rows[0]), (row.values() for row in rows))
        write_table(out / "ranking.csv", _RANKING, (line.values() for line in ranking(rows)))
        page = {"jobs": rows, "counts": counts_text(rows), "ranking": ranking_table(rows)}
        write_page(out / "index.html", "batch.html", title=out.resolve().name, **page)
    return rows


def counts_text(rows: list[Row]) -> str:
    """How many jobs have each status."""
    counts = Counter(row["status"] for row in rows)
    return "Jobs: " + ", ".join(f"{count:,} {status}" for status, count in counts.items()) + "."


def ranking(rows: list[Row]) -> list[Row]:
    """Methods are ranked within one data set and one figure: the test error, if there is one."""
    not_method = {"job", "status", "reason", "data", "example", "test", "seed", "jobs", *_RESULTS}
    varied = [key for key in rows[0] if key not in not_method and len({r[key] for r in rows}) > 1]
    scores: dict[tuple[str, str], dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    winners: dict[tuple[str, str, str], Counter[str]] = defaultdict(Counter)
    for row in rows:
        is_test = row["test_error"] is not None
        score = row["test_error"] if is_test else row["check_score"]
        if row["status"] == "done" and score is not None:
            measure = "cost" if row.get("costs") and row["metric"] == "error" else row["metric"]
            measure += "".join(f" {k}={row[k]}" for k in _YARDSTICKS if k in varied and row[k])
            figure = f"error on {row.get('test') or 'test rows'}" if is_test else f"check {measure}"
            method = " ".join(f"{key}={row[key]}" for key in varied if row[key] not in (None, ""))
            data, method = row["data"] or row["example"], method or row["learner"]
            scores[data, figure][method].append(score)
            winners[data, figure, method][row["code"]] += 1
    lines = []
    for (data, figure), methods in scores.items():
        # Rounded, so that the order of a sum cannot break a tie.
        means = {method: round(statistics.fmean(values), 12) for method, values in methods.items()}
        for method in sorted(methods, key=means.__getitem__):
            values, rank = methods[method], 1 + sum(m < means[method] for m in means.values())
            spread = statistics.stdev(values) if len(values) > 1 else None
            codes = ", ".join(
                f"{code} ×{n}" for code, n in winners[data, figure, method].most_common()
            )
            line = (data, rank, method, figure, means[method], spread, len(values), codes)
            lines.append(dict(zip(_RANKING, line, strict=True)))
    return lines


def ranking_table(rows: list[Row]) -> tuple[list[str], list[list[str]]]:
    """The ranking as text cells."""

    def cell(value: Any) -> str:
        return f"{value:.4f}" if isinstance(value, float) else "-" if value is None else str(value)

    return list(_RANKING), [list(map(cell, line.values())) for line in ranking(rows)]


def _row(job: BatchJob, folder: Path, shown: list[str]) -> Row:
    settings = {"given_" * (name in _RESULTS) + name: getattr(job.options, name) for name in shown}
    settings = {k: ",".join(v) if isinstance(v, tuple) else v for k, v in settings.items()}
    options = job.options
    has_budget = bool(options.max_cost or options.max_size)
    settings["learner"] = options.learner or default_learner(options.gamma is not None, has_budget)
    row = {
        "job": job.name,
        "status": "pending",
        **settings,
        **dict.fromkeys(_RESULTS),
        "reason": None,
    }
    if (folder / FAILURE).exists():
        return row | {"status": "failed", "reason": (folder / FAILURE).read_text("utf-8").strip()}
    try:
        record = read_record(folder)
    except InputError:
        return row
    if record.status != "finished":
        return row
    chosen, tuned = next(iter(record.comparison), None), next(iter(record.tuned.values()))
    return row | {
        "status": "done",
        **{key: getattr(record, key) for key in _FIGURES},
        "check_score": chosen and chosen.check_score,
        "check_score_se": chosen and chosen.check_score_se,
        "chosen_learner": record.learner,
        "chosen_C": tuned.get("C"),
        "chosen_gamma": tuned.get("gamma"),
        "matrices_scored": record.work["evaluations"],
        "seconds": round(record.work["seconds"], 2),
    }
