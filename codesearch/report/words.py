"""A run's record in sentences and tables, for the terminal and the page alike."""

from typing import Any

Record = dict[str, Any]
Table = tuple[list[str], list[list[str]]]

CODE_NAMES = {
    "refined": "searched, refined",
    "ovo": "one-vs-one",
    "ova": "one-vs-all",
    "ovo+ova": "one-vs-one + one-vs-all",
    "dense": "dense random",
    "sparse": "sparse random",
    "decoc": "discriminant tree",
}
_STOPS = {
    "converged": "it stopped gaining",
    "evaluations": "its budget was spent",
    "exhausted": "no new matrix was left",
    "time": "its time was up",
    "callback": "a callback stopped it",
    "interrupted": "it was interrupted",
    "objective failed": "the objective failed",
}


def code_name(line: Record, record: Record) -> str:
    """A code's name, with its learner where several compete."""
    name: str = CODE_NAMES.get(line["code"]) or line["code"]
    return f"{name} ({line['learner']})" if record["settings"]["learner"] == "auto" else name


def is_share(record: Record) -> bool:
    """Whether the run's metric reads as a percentage."""
    return "cost" not in record["metric"] and "log" not in record["metric"]


def figure(value: float | None, record: Record, sign: str = "") -> str:
    """A value of the run's metric."""
    if value is None:
        return "-"
    return f"{value:{sign}.2%}" if is_share(record) else f"{value:{sign}.3f}"


def answer(record: Record) -> list[str]:
    """How good the model is, against what, and on which rows."""
    sentences, test, lines = [], record["test"], record["comparison"]
    if test:
        low, high = test["error_interval"]
        sentences.append(
            f"The model gets {test['error']:.2%} of the {test['n_samples']:,} test rows wrong "
            f"(95% interval {low:.2%} to {high:.2%}). No choice was made on those rows."
        )
    if lines and lines[0]["check_score"] is not None:
        sentences.append(
            f"The model's {record['metric']} is {figure(lines[0]['check_score'], record)} "
            f"± {figure(lines[0]['check_score_se'], record)} on {record['rows']['check']:,} check "
            "rows: training rows that the search never saw, each predicted by columns trained "
            "without it."
        )
        if (rows := record["rows"])["sample"] < rows["distinct"]:
            sentences.append(
                f"That holds for a sample of {rows['sample']:,} rows; the saved model learned "
                "from all, and may do much better."
            )
        if lines[0]["check_score"] == 0 and is_share(record):
            most = 1 - 0.05 ** (1 / rows["check"])
            sentences.append(f"With no mistake seen, the true error may still be {most:.1%}.")
    elif not test:
        sentences.append("The model was not checked on unseen rows: use `codesearch evaluate`.")
    length = f"{record['n_columns']:,} column{'s' * (record['n_columns'] != 1)}"
    if record["code"] in ("searched", "refined"):
        sentences.append(f"It uses a searched code of {length}.")
    elif lines:
        sentences.append(
            f"No searched code proved better than a classical one, so it uses "
            f"{code_name(lines[0], record)}, of {length}."
        )
    else:
        sentences.append(f"No matrix was scored in time, so it uses a random code of {length}.")
    return sentences + _against(record)


def _objective_decides(record: Record) -> bool:
    return record["settings"]["objective"] not in ("stability", "holdout")


def _against(record: Record) -> list[str]:
    rivals = [line for line in record["comparison"][1:] if line["difference"] is not None]
    usual = [line for line in rivals if line["code"] == "ovo"] or rivals
    if not usual:
        return []
    difference, error = usual[0]["difference"], usual[0]["difference_se"]
    verdict = "clearly worse" if difference > 0 else "clearly better"
    verdict = verdict if abs(difference) > 2 * error else "a difference within chance"
    return [
        f"On the same rows, {code_name(usual[0], record)} has "
        f"{figure(usual[0]['check_score'], record)}: {verdict}."
    ]


def method(record: Record) -> str:
    """What was done, in one paragraph."""
    work, rows = record["work"], record["rows"]
    settings = "".join(f", {name} = {record[name]:g}" for name in ("C", "gamma") if record[name])
    return (
        f"Learner: {record['learner']}{settings}. Decoder: {record['decoder']}. The search scored "
        f"{work.get('evaluations', 0):,} matrices on {rows['search']:,} of the "
        f"{rows['given']:,} rows, until {_STOPS[record['stopped']]}. "
        f"The run took {work['seconds']:.0f} s."
    )


def comparison_table(record: Record, part: str = "comparison") -> Table:
    """The winner beside the other codes, or the points of the front."""
    lines, is_front = record[part], part == "front"
    has_terms = is_front and _objective_decides(record)
    columns = {
        "pick": (is_front, lambda line: str(lines.index(line) + 1)),
        "code": (True, lambda line: code_name(line, record) + _mark(line)),
        f"check {record['metric']}": (True, lambda line: figure(line["check_score"], record)),
        "vs chosen": (not is_front, lambda line: _difference(line, record)),
        "test error": (bool(record["test"]), lambda line: f"{line['test_error']:.2%}"),
        "objectives": (has_terms, lambda line: ", ".join(_number(t, ".4g") for t in line["terms"])),
        "columns": (True, lambda line: f"{line['n_columns']:,}"),
        "support vectors": (not is_front, lambda line: _number(line["n_support_vectors"], ",")),
        "min distance": (not is_front, lambda line: str(line["min_distance"])),
        "δ": (not is_front, _delta),
        "cost": (True, lambda line: _number(line["cost"], ",")),
        "decoder": (True, lambda line: line["decoder"]),
    }
    shown = {title: cell for title, (is_shown, cell) in columns.items() if is_shown}
    return list(shown), [[cell(line) for cell in shown.values()] for line in lines]


def footnotes(record: Record) -> list[str]:
    """How to read the comparison."""
    lines, rows = record["comparison"], record["rows"]
    notes = [
        "* Chosen by your objective; the other codes are only shown."
        if _objective_decides(record)
        else "* Chosen on error, confidence and cost, so it need not have the lowest error.",
        "Check figures are cross-validated, ± one standard error. Settings and the winner were "
        "picked with their help, so they lean slightly low; only --test rows are a test.",
        "Cost is multiply-adds for one prediction.",
    ]
    if not all(line["fits_limits"] for line in lines):
        notes.append("† Outside your limits.")
    if any(line["delta_kind"] == "stand-in" for line in lines):
        notes.append("~ A stand-in: HMLSVM has no support vectors, so it counts low-margin rows.")
    if rows["sample"] < rows["distinct"]:
        notes.append(
            f"The table's models were trained on a sample of {rows['sample']:,} rows, and only "
            "the chosen one again on all."
        )
    return notes


def confusion_cells(record: Record) -> tuple[list[list[int]], str]:
    """The best confusion matrix that the run has, and which rows it counts."""
    if record["test"]:
        return record["test"]["confusion"], "test rows"
    return record["check_confusion"] or [], "check rows"


def confused_pairs(record: Record, count: int = 10) -> Table:
    """The commonest mistakes."""
    cells, names = confusion_cells(record)[0], record["classes"]
    sizes = [0] * len(names)
    for true, _, rows in cells:
        sizes[true] += rows
    wrong = sorted((cell for cell in cells if cell[0] != cell[1]), key=lambda cell: -cell[2])
    lines = [[names[t], names[a], f"{n:,}", f"{n / sizes[t]:.0%}"] for t, a, n in wrong[:count]]
    return ["true class", "taken for", "rows", "of that class"], lines


def _mark(line: Record) -> str:
    return " *" * line["chosen"] + " †" * (not line["fits_limits"])


def _difference(line: Record, record: Record) -> str:
    if line["chosen"] or line["difference"] is None:
        return ""
    return f"{figure(line['difference'], record, '+')} ± {figure(line['difference_se'], record)}"


def _delta(line: Record) -> str:
    text = _number(line["delta"], ",.0f" if (line["delta"] or 0) >= 100 else ".3g")
    return "~" * (line["delta_kind"] == "stand-in") + text


def _number(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)
