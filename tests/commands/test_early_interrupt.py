"""Ctrl-C ends agenc quietly, even while it imports or its workers wait."""

import sys

import pytest

PROGRAM = """
import signal, sys, weakref

def interrupt(*_):
    signal.raise_signal(signal.SIGINT)

def in_a_callback():
    target = set()
    reference = weakref.ref(target, interrupt)
    del target

def while_a_class_is_made():
    type("Owner", (), {"field": type("Field", (), {"__set_name__": interrupt})()})

class Finder:
    def find_spec(self, name, *_):
        if %s:
            sys.meta_path.remove(self)
            %s()

sys.meta_path.insert(0, Finder())
from agenc_es.cli import main
main()
"""


@pytest.mark.parametrize("how", ["interrupt", "in_a_callback", "while_a_class_is_made"])
@pytest.mark.parametrize("when", ["name not in ('agenc_es', 'agenc_es.cli')", "name == 'agenc_es.commands.ls'"])
def test_ctrl_c_during_an_import_is_exit_code_130_and_no_traceback(agenc, when, how):
    agenc.program = [sys.executable, "-c", PROGRAM % (when, how)]

    ran = agenc("ls")

    assert (ran.code, ran.err.strip()) == (130, "")


POOL = """
import os, signal
from agenc_es.util.process_pool import ProcessPool

with ProcessPool(1) as pool:
    os.kill(pool.submit(os.getpid).result(), signal.SIGINT)
    print(*(type(pool.submit(os.getpid).exception()).__name__ for _ in range(2)))
"""


def test_ctrl_c_in_an_idle_worker_prints_nothing_and_stops_its_next_tasks(agenc):
    agenc.program = [sys.executable, "-c", POOL]

    ran = agenc()

    assert (ran.out, ran.err) == ("KeyboardInterrupt KeyboardInterrupt\n", "")
