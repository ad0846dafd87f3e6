"""`agenc rm`."""

import click

from agenc_es.config.home import store_containing
from agenc_es.harness.services import running_services
from agenc_es.store import removal
from agenc_es.ui import plain
from agenc_es.util.errors import AgencError


@click.command()
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
def rm(ids: tuple[str, ...]) -> None:
    """Remove sessions from the store.

    Each ID is a session's id or the start of it, or `last` (the latest session). This cannot be undone. The workspace
    is not changed. To remove sessions by age, or to make the store's file smaller, use `agenc prune`.

    \b
    Example:
      agenc rm 0859e2be last
    """
    with store_containing(ids[0]) as store:
        sessions = dict.fromkeys([store.find(name).id for name in ids])
        if serving := next((each.session for each in running_services(store) if each.session in sessions), None):
            raise AgencError(f"Session {serving} has services running. Run `agenc stop {serving}` first.")
        removal.remove(store, sessions, lambda session: plain.say(f"removed {session}"))
