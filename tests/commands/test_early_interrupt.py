"""Ctrl-C while agenc is still importing ends it quietly."""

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
