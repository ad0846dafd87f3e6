"""Small files that unzip or parse into huge ones are refused before they are held in memory."""

import gzip
import json
import re
import tracemalloc
import zlib

import pytest

from agenc_es.events import blob
from agenc_es.store import transcript, transcript_text
from agenc_es.util import decoding
from agenc_es.util.errors import AgencError

MIB = 2**20
HEADER = {"format": "agenc-transcript", "version": 2, "session": "0" * 16, "events": 2}
EVENT = '{"seq":1,"time":"","type":"","data":{"added":{"blob":"a"}}}\n'
TEXT = json.dumps({"text": "a" * 1024}) + "\n"


def zipped(path, start, repeated, mebibytes):
    """Gzip members can be joined, so a large file costs no more to make than a small one."""
    member = gzip.compress((repeated * (MIB // len(repeated))).encode())
    path.write_bytes(gzip.compress(start.encode()) + member * mebibytes)
    return path


def refusal(work):
    """The message, if the work is refused without much memory."""
    tracemalloc.start()
    try:
        with pytest.raises(AgencError) as raised:
            work()
        assert tracemalloc.get_traced_memory()[1] < 24 * MIB
    finally:
        tracemalloc.stop()
    return str(raised.value)


@pytest.mark.parametrize(
    ("start", "repeated", "message"),
    [
        ("", " ", "1 MiB or more of blank lines"),
        ("", " " * 63 + "\n", "1 MiB or more of blank lines"),
        (EVENT.strip(), " ", "1 MiB or more of blank lines"),
        ("", "x", "Line 2 of .* is cut short or changed"),
        ("", "{}\n", "Line 2 of"),
        ("", EVENT, "more than its 2 events"),
        (EVENT, '{"blob":"a"}\n', "Line 4 of"),
        (EVENT + '{"blob":"a"}\n', '{"text":""}\n', "Line 4 of"),
        (EVENT + '{"blob":"a"}\n', TEXT, "a text of over 1 MiB"),
    ],
    ids=[
        "spaces",
        "blank lines",
        "padding",
        "one long line",
        "empty objects",
        "events",
        "blobs",
        "empty texts",
        "texts",
    ],
)
def test_what_no_export_holds_is_refused_as_it_is_read(tmp_path, start, repeated, message):
    path = zipped(tmp_path / "run.jsonl.gz", f"{json.dumps(HEADER)}\n{start}", repeated, 32)

    assert re.search(message, refusal(lambda: transcript.read(path)))


def test_a_header_cannot_ask_for_any_number_of_events():
    assert "over 1,000,000 events" in refusal(lambda: transcript.parse(json.dumps(HEADER | {"events": 10**9}), "it"))


def test_a_zipped_file_is_measured_before_it_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(transcript, "MAX_BYTES", 32 * MIB)
    path = zipped(tmp_path / "run.jsonl.gz", json.dumps(HEADER)[:-1], " ", 4096)

    assert "larger than 32 MiB" in refusal(lambda: transcript.read(path))
    assert "larger than 32 MiB" in refusal(lambda: decoding.read(path, 32 * MIB))


def test_a_large_blob_is_checked_before_it_is_held(monkeypatch):
    packed, digest = zlib.compress(content := bytes(32 * MIB), 1), blob.digest_of(content)
    assert blob.unpack(digest, packed) == content

    assert "does not match its digest" in refusal(lambda: blob.unpack("0" * 64, packed))
    assert "does not match its digest" in refusal(lambda: blob.unpack(digest, packed[:-9]))
    monkeypatch.setattr(blob, "MAX_BLOB_BYTES", 30 * MIB)
    assert "larger than 30 MiB" in refusal(lambda: blob.unpack(digest, packed))


def test_requests_that_each_add_the_same_blob_cannot_grow_without_end(monkeypatch):
    monkeypatch.setattr(transcript_text, "MAX_BLOB_BYTES", MIB)
    request = {"seq": 1, "time": "", "type": "model_requested", "data": {"dropped": 0, "added": {"blob": "a"}}}
    line, header = json.dumps(request) + "\n", json.dumps(HEADER | {"events": 101})
    content = f'{header}\n{line}{{"blob":"a"}}\n{TEXT * 512}{line * 100}'

    assert "a request of over 1 MiB" in refusal(lambda: transcript.parse(content, "it"))


def test_a_zipped_stream_goes_on_where_it_was_after_it_is_measured(tmp_path):
    content = "".join(f"{number:01023}\n" for number in range(6_000))
    (path := tmp_path / "lines.gz").write_bytes(gzip.compress(content.encode(), 1))

    with decoding.open_text(path, 8 * MIB) as text:
        assert "".join(text) == content
