"""`codesearch batch`."""

import shlex
import sys

import click

from codesearch.cli import flags
from codesearch.cli.guard import emit, guarded


@click.command("batch")
@click.argument("file")
@click.option("--out", metavar="DIR", help="The folder for all runs and the summary.")
@click.option("--dry-run", is_flag=True, help="Check the file and list the jobs.")
@click.option("--jobs", type=int, default=-1, show_default=True, metavar="N", help="Cores to use.")
@click.option(
    "--memory", metavar="SIZE", help="For all jobs together.  [default: half the machine's]"
)
@click.option("--scheduler", metavar="ADDRESS", help="Run the jobs on this Dask cluster.")
@click.option("--shard", metavar="I/N", help="Run every N-th job, from the I-th (1 to N).")
@flags.as_json
def command(
    file: str, out: str | None, dry_run: bool, jobs: int, memory: str | None,
    scheduler: str | None, shard: str | None, as_json: bool,
) -> None:  # fmt: skip
    """Run the jobs of a TOML file. Run it again to finish what is left."""
    if out is None and not dry_run:
        raise click.UsageError("Give --out DIR, or --dry-run.")
    with guarded():
        from codesearch.batch.runner import run_batch
        from codesearch.batch.spec import in_shard, read_jobs
        from codesearch.batch.summary import counts_text, ranking_table
        from codesearch.report.terminal import table

        if dry_run or out is None:
            listed = {
                job.name: shlex.join(job.options.arguments())
                for job in in_shard(read_jobs(file), shard)
            }
            text = "\n".join(f"{name}: {arguments}" for name, arguments in listed.items())
            emit({"jobs": [{"job": n, "arguments": a} for n, a in listed.items()]}, text, as_json)
            return
        rows = run_batch(file, out, n_jobs=jobs, memory=memory, scheduler=scheduler, shard=shard)
        header, ranking = ranking_table(rows)
        text = f"{table(header, ranking)}\n\n" if ranking else ""
        emit(
            {"jobs": rows},
            f"{text}{counts_text(rows)} See summary.csv and index.html in {out}.",
            as_json,
        )
    sys.exit(int(any(row["status"] != "done" for row in rows)))
