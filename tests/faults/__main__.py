"""The long trials on real processes: `bin/trial --help`."""

import random
import tempfile
from pathlib import Path

import click
import trio

from .kills import survive_kills
from .soak import Sample, soak, still_growing


@click.group(context_settings={"show_default": True})
@click.pass_context
def trials(context):
    """Each trial runs its own daemon in a scratch folder, and exits with 1 if it fails."""
    scratch = tempfile.TemporaryDirectory(prefix="greenroom-faults-")
    context.obj = Path(context.with_resource(scratch))


@trials.command()
@click.argument("count", default=300)
@click.pass_obj
def kills(folder, count):
    """Kill the daemon COUNT times at random moments."""
    for what, number in trio.run(survive_kills, folder, count, random.random()).items():
        print(f"{number:8,} {what}")
    print("No prompt was lost or doubled, no command ran twice, and nothing was left behind.")


@trials.command("soak")
@click.option("--sessions", default=1000)
@click.option("--clients", default=200)
@click.option("--seconds", default=600)
@click.pass_obj
def run_soak(folder, sessions, clients, seconds):
    """See memory, tasks and descriptors level off under a steady load."""

    def show(row):
        print(*(f"{cell:>12}" for cell in row), flush=True)

    show(Sample._fields)
    if growing := still_growing(trio.run(soak, folder, sessions, clients, seconds, show)):
        raise click.ClickException(f"Still growing: {', '.join(growing)}.")
    print("Memory, tasks and descriptors have levelled off.")


if __name__ == "__main__":
    trials(prog_name="bin/trial")
