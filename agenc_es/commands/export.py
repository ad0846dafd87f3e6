"""`agenc export`."""

from typing import Any

import click

from agenc_es.commands._options import VERDICT
from agenc_es.replay.export import export_run
from agenc_es.ui import plain
from agenc_es.util.errors import BadInput


@click.command()
@click.argument("target")
@click.option("--format", "format_", type=click.Choice(["atif", "transcript"]), required=True, help="What to write.")
@click.option(
    "-o", "--output", "destination", metavar="FILE", help="Write here; a .gz name compresses. Default: standard output."
)
@click.option("--with-files", is_flag=True, help="Include the workspace's files, for `replay --execute` and `fork`.")
@click.option("--expect", type=VERDICT, help="The verdict that its replay must give.")
@click.option("--label", metavar="TEXT", help="A line that describes the run.")
@click.option("--check", metavar="CMD", help="A command that `replay --execute` runs afterwards. Implies --with-files.")
@click.option("--minimize", is_flag=True, help="Keep only what the run's failure needs.")
def export(target: str, format_: str, destination: str | None, **transcript_flags: Any) -> None:
    """Write a run as one file, with secrets masked.

    TARGET is a session's id or the start of it, `last` (the latest session), a transcript, an ATIF file, another
    agent's log, or a Harbor trial's folder.

    A transcript is agenc's whole log, which `agenc replay` can run as a test. ATIF is Harbor's trajectory format, for
    other tools. Every flag but --format and -o is for transcripts only.

    \b
    Examples:
      agenc export last --format transcript -o tests/fix-parser.jsonl
      agenc export last --format atif -o trajectory.json
    """
    given = [f"--{name.replace('_', '-')}" for name, value in transcript_flags.items() if value]
    if format_ == "atif" and given:
        raise BadInput(f"{given[0]} is for transcripts. Drop it, or use --format transcript.")
    if "--minimize" in given and {"--with-files", "--check"} & {*given}:
        raise BadInput("A minimized run has no files, and cannot be run with --execute. Drop --with-files and --check.")
    export_run(target, format_, destination, plain.note, **transcript_flags)
