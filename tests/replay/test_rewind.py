"""Rewinding the conversation and the files, and undoing that."""

import pytest

from agenc_es.events.errors import AgencError
from agenc_es.replay import rewind
from tests.rig.agenc import DONE, sh
from tests.rig.conversation import Conversation
from tests.rig.files import tree, write


def back(talk, turn):
    present = talk.session.capture_files().files
    return rewind.back_to(talk.log, rewind.moments(talk.log)[turn], present)


def go(talk, planned):
    planned.record(talk.store)
    planned.apply(talk.store)
    talk.open(planned.log.session)


@pytest.mark.parametrize("turn", [0, 1])
def test_a_rewind_restores_shell_changes_and_its_undo_restores_the_users_own_edits(agenc, turn):
    write(agenc.work, {"a": "start", "b": "kept"})
    replies = [sh("echo one > a"), DONE, sh("echo two > a; rm b; mkdir d; ln -s ../a d/link"), DONE]
    with Conversation(agenc, replies, permission_mode="bypassPermissions") as talk:
        moments = [tree(agenc.work)]
        talk.say("First.")
        write(agenc.work, {"mine": "between turns"})
        moments.append(tree(agenc.work))
        talk.say("Second.")
        write(agenc.work, {"mine": "after the last turn"})
        before, parent, planned = tree(agenc.work), talk.session.id, back(talk, turn)
        assert [x.path for x in planned.changes] == ["a", "b", "d", "d/link", "mine"] and tree(agenc.work) == before

        go(talk, planned)

        assert tree(agenc.work) == moments[turn]
        talk.say("Instead.")
        said = [item.text for item in talk.model.requests[-1].items if item.kind == "user"]
        assert said == [*["First."] * turn, "Instead."]

        go(talk, rewind.return_to(talk.store.load(parent), talk.session.capture_files().files))

        assert tree(agenc.work) == before and talk.session.id == parent


def test_what_was_never_captured_is_never_removed(agenc):
    write(agenc.work, {".gitignore": "*.db\n", "was-a-file": "x"})
    replies = [
        sh("mkdir new; touch new/a new/data.db"),
        DONE,
        sh("rm was*; mkdir was-a-file; touch was-a-file/x.db"),
        DONE,
    ]
    with Conversation(agenc, replies, permission_mode="bypassPermissions") as talk:
        talk.say("First.")

        go(talk, back(talk, 0))

        assert [path.name for path in (agenc.work / "new").iterdir()] == ["data.db"]
        talk.say("Second.")
        with pytest.raises(AgencError, match="Move it aside"):
            back(talk, 0)
