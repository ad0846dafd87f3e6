"""`agenc ps`."""

import json

import click

from agenc_es.commands._options import json_option
from agenc_es.config.home import has_store, open_store
from agenc_es.harness.services import running_services
from agenc_es.ui import plain


@click.command()
@json_option
def ps(as_json: bool) -> None:
    """List the services that runs have left running.

    A service is a process, such as a server, that the model started and that outlives its run. `agenc stop` stops it.
    """
    found = []
    if has_store():
        with open_store() as store:
            found = running_services(store)
    if as_json:
        rows = [
            {"pid": pids[0], "session": session, "started": started, "log": record.log, "command": record.command}
            for session, started, record, pids in found
        ]
        print(json.dumps(rows))
    elif found:
        cells = [[str(each.pids[0]), each.session, each.record.log, each.record.command] for each in found]
        plain.say(plain.table(["PID", "SESSION", "LOG", "COMMAND"], cells))
    else:
        plain.note("No services are running.")
