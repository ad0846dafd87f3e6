"""What the commands that explain runs print goes into CI logs, so it holds no secret."""

import json

from attrs import evolve

from agenc_es.events import types as e
from agenc_es.events.parts import Text
from agenc_es.projections.secret_masks import apply_to_excerpt, masks_for
from tests.rig.agenc import call, sh
from tests.rig.files import rewrite
from tests.rig.model import Fault, Reply

TOKEN = "ghp_" + "made0up" * 6
VALUE = "wombat4711"  # a secret only because the run's own environment had it in a secret variable


def test_why_grep_and_diff_print_no_secret(agenc):
    refusal = Reply(fault=Fault("http", 400, message=f"Bad {TOKEN} and {VALUE}."))
    script = [sh(f"echo {TOKEN} $SOME_TOKEN"), call("FileRead", file_path=TOKEN), refusal]
    agenc.run(script, env={"SOME_TOKEN": VALUE})
    failed = agenc.log().session

    printed = [agenc("why", "last", *flags).out for flags in ((), ("--json",))]
    printed += [agenc("grep", "made0up|wombat", "last", *flags).out for flags in ((), ("--json",))]
    agenc.run([sh("true"), Reply("Done.")])
    printed.append(agenc("diff", failed, "last", "--json").out)

    for text in printed:
        assert "*masked" in text and "made0up" not in text and VALUE not in text
    match = json.loads(printed[3])["matches"][0]
    assert match["line"].startswith("echo ghp*masked") and match["start"] == len("echo ghp_")


def test_a_replays_difference_is_masked_in_each_format(agenc, tmp_path):
    agenc.run([sh("echo plain"), Reply("Done.")])

    def with_a_secret(event):
        return (
            evolve(event, content=(Text(f"{'x ' * 70}{TOKEN} " * 4),)) if isinstance(event, e.ToolFinished) else event
        )

    path, junit = rewrite(agenc.export(), tmp_path / "changed.jsonl", with_a_secret), tmp_path / "junit.xml"

    printed = [agenc("replay", path, *flags).out for flags in (("--junit", junit), ("--json",))]

    for text in (*printed, junit.read_text()):
        assert "ghp*masked" in text and "made0up" not in text


def test_a_secret_that_was_cut_in_two_is_masked():
    masks = masks_for([TOKEN])

    for excerpt in (f"a {TOKEN[:20]}...", f"...{TOKEN[-9:]} b"):
        masked = apply_to_excerpt(masks, excerpt)
        assert "0up" not in masked and len(masked) == len(excerpt)
