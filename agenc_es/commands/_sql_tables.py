"""After a run, a moment's work on the rows of other sessions: those that were killed, or an earlier release wrote."""

from contextlib import suppress

from agenc_es.config.home import has_store, open_store
from agenc_es.store import sql_tables
from agenc_es.ui import plain
from agenc_es.util.errors import StoreError

_SECONDS = 1


def catch_up_briefly() -> None:
    with suppress(StoreError):
        if has_store():
            with open_store() as store:
                if sql_tables.outdated(store):
                    from agenc_es.importers import sql_updates  # slow to import, and seldom needed

                    sql_updates.catch_up(store, plain.note, _SECONDS)
