"""Full-text search over sessions. The index is a cache that each search updates, so that runs never pay for it."""

import re
import unicodedata
from collections.abc import Callable
from typing import TYPE_CHECKING

from agenc_es.util.progress import with_progress

if TYPE_CHECKING:
    from agenc_es.store.store import Store

_UNSPACED = "[\u0e00-\u0eff\u3040-\u9fff]"  # scripts with no spaces between words, which the index cannot split
_ACCENTED = *range(0xC0, 0x250), *range(0x1E00, 0x1F00)  # Latin letters, which the index matches without accents
_UNACCENTED = {code: unicodedata.normalize("NFD", chr(code))[0] for code in _ACCENTED}
_BEFORE, _LENGTH = 20, 100  # characters of an excerpt


def find(store: "Store", query: str, text_of: Callable[[str], str], note: Callable[[str], None]) -> set[str]:
    """The sessions that hold every word of the query. No character in it is an operator."""
    _update_index(store, text_of, note)
    if words := _words(query):
        where, sought = "search MATCH ?", " ".join('"' + word.replace('"', '""') + '"*' for word in words)
    else:
        where, sought = "instr(text, ?)", _storable(query).strip()
    sql = f"SELECT session FROM search CROSS JOIN searched ON id = search.rowid WHERE {where}"
    return {session for (session,) in store.query(sql, sought)}


def excerpt(store: "Store", session: str, query: str) -> str:
    """The text around the query in a session that `find` gave, or else around its first word.

    SQLite's `snippet` and `highlight` take time that grows with the square of the number of matches.
    """
    sql = "SELECT text FROM search WHERE rowid = (SELECT id FROM searched WHERE session = ?)"
    text: str = next((text for (text,) in store.query(sql, session)), "")
    if words := _words(query):
        unaccented = text.translate(_UNACCENTED)
        terms = (re.findall(r"[^\W_]+", each.translate(_UNACCENTED)) for each in (query, words[0]))
        patterns = (r"(?<![^\W_])" + r"[\W_]+".join(each) for each in terms)
        at = next((found.start() for each in patterns if (found := re.search(each, unaccented, re.IGNORECASE))), 0)
    else:
        at = text.find(_storable(query).strip())
    start = max(0, at - _BEFORE)
    return "…" * bool(start) + text[start : start + _LENGTH] + "…" * (start + _LENGTH < len(text))


def _words(query: str) -> list[str]:
    """Empty if the index cannot look the query up."""
    words = [word for word in _storable(query).split() if re.search(r"[^\W_]", word)]
    return [] if re.search(_UNSPACED, query) else words


def _update_index(store: "Store", text_of: Callable[[str], str], note: Callable[[str], None]) -> None:
    """`searched` says how far each session has been indexed. Its `id` is the rowid of the session's text."""
    columns = "id INTEGER PRIMARY KEY, session TEXT NOT NULL UNIQUE, seq INTEGER NOT NULL"
    store.query(f"CREATE TABLE IF NOT EXISTS searched ({columns})")
    store.query("CREATE VIRTUAL TABLE IF NOT EXISTS search USING fts5(text)")
    stale = "SELECT s.id, s.seq FROM sessions s LEFT JOIN searched x ON x.session = s.id WHERE x.seq IS NOT s.seq"
    for session, seq in with_progress(store.query(stale), "Indexing for search", note):
        text = _storable(text_of(session))
        with store.atomic() as db:
            forget(store, session)
            if store.entry(session):  # another process may have removed it
                rowid = db.execute("INSERT INTO searched VALUES (NULL, ?, ?)", [session, seq]).lastrowid
                db.execute("INSERT INTO search (rowid, text) VALUES (?, ?)", [rowid, text])


def forget(store: "Store", session: str) -> bool:
    """Take the session out of the index, within the caller's transaction. Returns whether it was there."""
    if not store.query("SELECT 1 FROM sqlite_master WHERE name = 'searched'"):
        return False
    rows = store.query("SELECT id FROM searched WHERE session = ?", session)
    for (id,) in rows:
        store.query("DELETE FROM searched WHERE id = ?", id)
        store.query("DELETE FROM search WHERE rowid = ?", id)
    return bool(rows)


def _storable(text: str) -> str:
    return text.replace("\0", " ").encode(errors="replace").decode()
