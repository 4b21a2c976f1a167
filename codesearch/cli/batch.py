"""`codesearch batch`."""

import shlex
import sys
from typing import Any

import click

from codesearch.cli import flags
from codesearch.cli.guard import emit, guarded


@click.command("batch")
@click.argument("file")
@click.option("--out", metavar="DIR", help="The folder for all runs and the summary.")
@click.option("--dry-run", is_flag=True, help="Check the file and list the jobs.")
@flags.shared_machines("job")
@flags.as_json
def command(file: str, out: str | None, dry_run: bool, jobs: int, **where: Any) -> None:
    """Run the jobs of a TOML file. Run it again to finish what is left."""
    if out is None and not dry_run:
        raise click.UsageError("Give --out DIR, or --dry-run.")
    with guarded():
        from codesearch.api.batch.batch_file import in_shard, read_jobs
        from codesearch.api.batch.runner import run_batch
        from codesearch.api.batch.summary import counts_text, ranking_table
        from codesearch.report.terminal import table

        if dry_run or out is None:
            listed = {
                job.name: shlex.join(job.options.arguments())
                for job in in_shard(read_jobs(file), where["shard"])
            }
            text = "\n".join(f"{name}: {arguments}" for name, arguments in listed.items())
            emit({"jobs": [{"job": n, "arguments": a} for n, a in listed.items()]}, text)
            return
        rows = run_batch(file, out, n_jobs=jobs, **where)
        header, ranking = ranking_table(rows)
        text = f"{table(header, ranking)}\n\n" if ranking else ""
        emit({"jobs": rows}, f"{text}{counts_text(rows)} See summary.csv and index.html in {out}.")
    sys.exit(int(any(row["status"] != "done" for row in rows)))
