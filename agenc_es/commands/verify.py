"""`agenc verify`."""

import click

from agenc_es.config.home import has_store, open_store
from agenc_es.importers import sql_updates, targets
from agenc_es.store import sql_tables
from agenc_es.store.store import Store
from agenc_es.ui import plain
from agenc_es.util.errors import BadInput, CorruptStore, Damaged, message_naming
from agenc_es.util.progress import with_progress
from agenc_es.util.words import count

_REBUILD = "Run `agenc verify --rebuild`."


@click.command()
@click.argument("target", required=False)
@click.option("--rebuild", is_flag=True, help="First rebuild the store's SQL tables from its events.")
def verify(target: str | None, rebuild: bool) -> int:
    """Check one run, or the whole store, for damage.

    It checks the hashes of the events and their stored content. TARGET is a session's id or the start of it, `last`
    (the latest session), a transcript, a folder of transcripts, or the folder of a Harbor trial or job. With no TARGET,
    the store's SQL tables are checked too.

    The exit code is 1 if anything is damaged.

    \b
    Examples:
      agenc verify
      agenc verify run.jsonl
    """
    if target and rebuild:
        raise BadInput("--rebuild is for the whole store. Leave out the target.")
    problems, names = [], targets.expand((target,)) if target else []
    if not target and has_store():
        try:
            with open_store() as store:
                if not (problems := store.integrity_problems()):  # a damaged file is left as it is
                    problems += _update_tables(store, rebuild)
                names = store.ids()
                problems += filter(
                    None, (_damage(name, store) for name in with_progress(names, "Verifying", plain.note))
                )
        except CorruptStore as error:
            problems.append(str(error))
    else:
        problems += filter(None, (_damage(name, None) for name in names))
    for problem in problems:
        plain.say(f"damaged: {problem}")
    if not problems:
        plain.say(f"ok: {count(len(names), 'session')} verified")
    return 1 if problems else 0


def _update_tables(store: Store, rebuild: bool) -> list[str]:
    if rebuild:
        sql_updates.rebuild(store, plain.note)
    elif failure := sql_updates.catch_up(store, plain.note):
        plain.note(f"warning: the SQL tables are out of date. {failure}")
    return [f"The table {name} has rows of no session. {_REBUILD}" for name in sql_tables.strays(store)]


def _damage(name: str, store: Store | None) -> str:
    try:
        (log := store.load(name) if store else targets.load(name).log).verify()
    except Damaged as error:
        return message_naming(name, error)
    if store and (tables := sql_updates.differing(store, log)):
        return f"The rows of session {name} in {' and '.join(tables)} are not those of its events. {_REBUILD}"
    return ""
