"""The manual's examples of `why` and `diff` on this repository's files begin as the commands print them."""

import re

import pytest

from tests.rig.agenc import CHECKOUT

EXAMPLE = re.compile(r"```console\n(?:\$ cd (\S+)\n)?\$ agenc ((?:why|diff) (?!jobs/)[^\n]*)\n(.*?)```", re.DOTALL)


@pytest.mark.parametrize(("page", "number"), [("debugging", 2), ("other-agents", 1)])
def test_the_examples_show_real_output(agenc, page, number):
    examples = EXAMPLE.findall((CHECKOUT / "docs" / f"{page}.md").read_text(encoding="utf-8"))

    assert len(examples) == number
    for folder, arguments, shown in examples:
        assert agenc(*arguments.split(), cwd=CHECKOUT / folder).out[: len(shown)] == shown
