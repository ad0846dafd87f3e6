"""`agenc rm`."""

from agenc_es.commands import targets
from agenc_es.commands.services import running
from agenc_es.events.errors import AgencError
from agenc_es.ui import plain


def rm(names: tuple[str, ...]) -> int:
    with targets.store_with(names[0]) as store:
        for session in dict.fromkeys([store.find(name).id for name in names]):
            if any(service.session == session for service in running(store)):
                raise AgencError(f"Session {session} has services running. Run `agenc stop {session}` first.")
            store.remove(session)
            plain.say(f"removed {session}")
    return 0
