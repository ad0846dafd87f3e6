"""`agenc stop`."""

import click

from agenc_es.config.home import has_store, open_store
from agenc_es.harness.services import running_services
from agenc_es.system import services
from agenc_es.ui import plain
from agenc_es.util.errors import AgencError, BadInput


@click.command()
@click.argument("name", metavar="ID|PID")
def stop(name: str) -> None:
    """Stop a service, or a session's services, with all child processes.

    Give a service's PID, as `agenc ps` lists it. To stop all the services of a session, give the session's ID or the
    start of it, or `last`.

    \b
    Examples:
      agenc stop 4242
      agenc stop last
    """
    found = []
    if has_store():
        with open_store() as store:
            found = running_services(store)
    chosen = [each for each in found if name in map(str, each.pids)]
    if not chosen:
        # A short number is a stale pid, not the start of a session's id.
        if not has_store() or (name.isdecimal() and len(name) < 8):
            raise BadInput(f"No running service has the pid {name}, so nothing was stopped. `agenc ps` lists them.")
        with open_store() as store:
            session = store.find(name).id
        if not (chosen := [each for each in found if each.session == session]):
            plain.note(f"Session {session} has no services running.")
    for service in chosen:
        if not services.stop(service.record):
            raise AgencError(f"Pid {service.pids[0]} would not stop. It may be another user's: stop it as that user.")
        plain.say(f"stopped {service.pids[0]}: {plain.one_line(service.record.command, 100)}")
