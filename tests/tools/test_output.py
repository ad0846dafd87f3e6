"""What the model is shown of a command's output, and what is kept."""

import random
import re
from pathlib import Path

import pytest

from agenc_es.system.keeper.output_log import LOG_BYTES
from agenc_es.system.terminal_text import plain
from tests.rig.agenc import KEY
from tests.rig.bench import pid_in, until


def gap(shown):
    found = re.search(r"\n\[\.\.\. (\d+) bytes left out; the rest is in (\S+) \.\.\.\]\n", shown)
    return shown[: found.start()], int(found[1]), Path(found[2]), shown[found.end() :].rpartition("[exec")[0]


@pytest.mark.parametrize(
    ("printed", "seen"),
    [
        (b"\x1b[1;31mred\x1b[0m\n", "red\n"),
        (b"\x1b[2J\x1b[Hclear", "clear"),
        (b"\x1b]0;title\x07text", "text"),
        (b"\x1b]8;;file:///a\x1b\\link\x1b]8;;\x1b\\", "link"),
        (b"1%\r50%\r100%\r\ndone\r\n", "100%\ndone\n"),
        (b"old\x1b[2K\x1b[1Gnew", "new"),
        (b"ab\b\bcd\te", "cd\te"),
        (b"a\0b\xff\xc2\x9b", "a\ufffdb\ufffd\ufffd"),
    ],
)
def test_output_is_the_plain_text_that_a_person_would_have_seen(printed, seen):
    assert plain(printed) == seen


@pytest.mark.parametrize("redraws", [10_000, 30_000])
def test_of_a_redrawn_line_only_the_last_state_is_shown(bench, redraws):
    shown = bench.sh(rf"printf '\r\e[32m%d\e[0m' $(seq {redraws}); printf '\n\e[2Jdone\n'")

    assert f"{redraws}\ndone\n[exec" in shown and len(shown) < 400


@pytest.mark.parametrize(("lines", "tokens"), [(100, 50), (15_000, None), (300_000, None), (300_000, 10**9)])
def test_long_output_is_head_and_tail_in_whole_lines_with_a_path_to_the_rest(bench, lines, tokens):
    whole = "".join(f"{number}\n" for number in range(1, lines + 1))

    head, left_out, log, tail = gap(bench.sh(f"seq {lines}", max_output_tokens=tokens))

    assert whole.startswith(head + "\n") and whole.endswith("\n" + tail)
    assert len(head) + left_out + len(tail) == len(whole)
    assert len(head) + len(tail) <= 4 * min(tokens or 10_000, 25_000)
    assert bench("FileRead", file_path=str(log), offset=lines // 2, limit=1).startswith(f"{lines // 2}\t{lines // 2}\n")
    bench.sh("true")
    assert log.read_text() == whole


def test_a_log_is_removed_if_the_model_saw_all_of_it(bench):
    bench.sh("echo short")

    bench.shell.remove_spent_logs()

    assert list(bench.outputs.iterdir()) == []


def test_a_flood_ends_at_its_timeout_with_a_bounded_log(bench):
    shown = bench.sh("echo start; yes", timeoutMs=1_500)

    head, _, log, tail = gap(shown)
    assert head.startswith("start\ny\n") and tail.endswith("y\n") and "timed out" in shown
    assert log.stat().st_size <= LOG_BYTES


def test_a_full_log_keeps_its_start_and_end_and_counts_the_rest(bench):
    _, _, log, _ = gap(bench.sh("printf start; head -c 50000000 /dev/zero; printf end"))

    start, count, end = re.split(rb"\n\[\.\.\. (\d+) bytes left out \.\.\.\]\n", log.read_bytes())
    assert start.startswith(b"start") and end.endswith(b"end")
    assert len(start) + int(count) + len(end) == 50_000_008


def test_random_bytes_become_text_with_no_controls(bench):
    (bench.work / "noise").write_bytes(random.Random(1).randbytes(300_000))

    shown = bench.sh("cat noise")

    assert len(shown.encode()) < 41_000 and not re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", shown)


@pytest.mark.parametrize("before", [0, 65_535, 200_000])
def test_a_character_split_over_two_writes_and_two_calls_survives(bench, before):
    first = rf"head -c {before} /dev/zero | tr '\0' x; printf '\xe2\x9c'; echo $$ >pid"
    session = bench.start(rf"{until('a')}; {first}; {until('b')}; printf '\x93'")
    (bench.work / "a").touch()
    pid_in(bench.work / "pid")

    assert "\ufffd" not in bench("write_stdin", session_id=session, yield_time_ms=1)
    (bench.work / "b").touch()
    assert bench("write_stdin", session_id=session).startswith("✓\n[exec exit_code=0")


def test_a_key_reaches_neither_the_model_nor_the_log(bench):
    shown = bench.sh(f"printf {KEY[:9]}; sleep 0.05; echo {KEY[9:]}")

    assert shown.startswith("[key withheld]\n")
    assert (bench.outputs / "1.log").read_text() == "[key withheld]\n"
