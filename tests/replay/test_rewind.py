"""Rewinding the conversation and the files, and undoing that."""

import errno
import os

import pytest

from agenc_es.events.types import WorkspaceCaptured
from agenc_es.system import atomic, workspace_capture
from agenc_es.util.errors import AgencError
from tests.rig.agenc import BYPASS, DONE, KEY, call, sh
from tests.rig.conversation import Conversation
from tests.rig.files import tree, write
from tests.rig.rewinding import back, go, undo
from tests.rig.terminal import CTRL_U, ENTER, converse


def open_conversation(agenc, *replies, **settings):
    return Conversation(agenc, [*replies, DONE], permission_mode="bypassPermissions", **settings)


def edit(path, old, new):
    return call("Edit", file_path=path, old_string=old, new_string=new)


@pytest.mark.parametrize("turn", [0, 1])
def test_a_rewind_restores_shell_changes_and_its_undo_restores_the_users_own_edits(agenc, turn):
    write(agenc.work, {"a": "start", "b": "kept"})
    replies = [sh("echo one > a"), DONE, sh("echo two > a; rm b; mkdir d; ln -s ../a d/link"), DONE]
    with Conversation(agenc, replies, permission_mode="bypassPermissions") as conversation:
        moments = [tree(agenc.work)]
        conversation.say("First.")
        write(agenc.work, {"mine": "between turns"})
        moments.append(tree(agenc.work))
        conversation.say("Second.")
        write(agenc.work, {"mine": "after the last turn"})
        before, parent, planned = tree(agenc.work), conversation.session.id, back(conversation, turn)
        assert [x.path for x in planned.files.changes] == ["a", "b", "d", "d/link", "mine"]
        assert tree(agenc.work) == before

        go(conversation, planned)

        assert tree(agenc.work) == moments[turn]
        conversation.say("Instead.")
        prompts = [item.text for item in conversation.model.requests[-1].items if item.kind == "user"]
        assert prompts == [*["First."] * turn, "Instead."]

        go(conversation, undo(conversation))

        assert tree(agenc.work) == before and conversation.session.id == parent


def test_what_was_never_captured_is_never_removed(agenc):
    write(agenc.work, {".gitignore": "*.db\n", "was-a-file": "x"})
    replies = [
        sh("mkdir new; touch new/a new/data.db"),
        DONE,
        sh("rm was*; mkdir was-a-file; touch was-a-file/x.db"),
        DONE,
    ]
    with Conversation(agenc, replies, permission_mode="bypassPermissions") as conversation:
        conversation.say("First.")

        go(conversation, back(conversation, 0))

        assert [path.name for path in (agenc.work / "new").iterdir()] == ["data.db"]
        conversation.say("Second.")
        with pytest.raises(AgencError, match="Move it aside"):
            back(conversation, 0)


def test_the_users_edit_to_a_file_that_the_model_had_ignored_comes_back_with_the_undo(agenc):
    write(agenc.work, {"notes.txt": "first"})
    with open_conversation(agenc, sh("echo notes.txt > .gitignore")) as conversation:
        conversation.say("Go.")
        write(agenc.work, {"notes.txt": "my edit"})
        before = tree(agenc.work)

        go(conversation, back(conversation, 0))
        assert (agenc.work / "notes.txt").read_text() == "first"
        go(conversation, undo(conversation))

    assert tree(agenc.work) == before


@pytest.mark.parametrize("rules", [".gitignore", ".git/info/exclude", "a .gitignore that lists itself"])
def test_a_file_that_was_ignored_then_is_not_taken_for_a_new_one(agenc, rules):
    name = rules if rules.startswith(".") else ".gitignore"
    write(agenc.work, {name: ".env\ndata/\n" + ".gitignore\n" * (name != rules), ".env": "mine", "data/a": "mine"})
    with open_conversation(agenc, sh(f": > {name}; touch new")) as conversation:
        conversation.say("Go.")

        go(conversation, planned := back(conversation, 0))

    assert (agenc.work / ".env").read_text() == (agenc.work / "data/a").read_text() == "mine"
    assert {".env", "data/a"} <= planned.files.left.keys() and not (agenc.work / "new").exists()


def test_a_change_of_ignore_rules_is_not_shown_as_files_added_and_deleted(agenc):
    write(agenc.work, {".gitignore": "was\n", "was": "x", "now": "x"})
    with converse(agenc, [sh("echo now > .gitignore"), DONE], BYPASS, "Go.") as terminal:
        terminal.rests("Done.")
        terminal.say("/diff")
        terminal.rests(".gitignore (changed)")

        assert "(added)" not in terminal.text and "(deleted)" not in terminal.text
    assert {x.path: x.kind for x in agenc.events(WorkspaceCaptured)[1].files}["now"] == "dropped"


def test_what_lay_in_a_folder_that_could_not_be_read_is_not_taken_for_new(agenc, monkeypatch):
    write(agenc.work, {"locked/a": "mine"})
    with open_conversation(agenc) as conversation:
        with monkeypatch.context() as patch:  # root can read any folder
            statuses, access = workspace_capture._statuses, os.access
            patch.setattr(workspace_capture, "_statuses", lambda path: statuses(path.replace("/locked/", "/no such/")))
            patch.setattr(
                os, "access", lambda path, *a, **k: not str(path).endswith("/locked") and access(path, *a, **k)
            )
            conversation.say("Go.")

        assert back(conversation, 0).files.changes == ()


def test_the_file_tools_changes_to_uncaptured_files_are_rewound_even_after_the_first_session_is_removed(agenc):
    write(agenc.work, {".gitignore": "*.env\n", "a.env": "one", "b.env": "two", "huge": "three" + " " * 2**24})
    start = tree(agenc.work)
    first = [edit("a.env", "one", "1"), call("Write", file_path="b.env", content="2"), edit("huge", "three", "3"), DONE]
    with open_conversation(
        agenc, *first, edit("a.env", "1", "I"), call("Write", file_path="c.env", content="")
    ) as conversation:
        conversation.say("First.")
        middle, parent = tree(agenc.work), conversation.session.id
        conversation.say("Second.")

        go(conversation, back(conversation, 1))
        assert tree(agenc.work) == middle != start
        conversation.store.remove(parent)
        go(conversation, back(conversation, 0))
        assert tree(agenc.work) == start
        go(conversation, undo(conversation))
        assert tree(agenc.work) == middle


def test_a_rewind_that_fills_the_disk_leaves_each_file_whole_and_can_be_undone(agenc, monkeypatch):
    write(agenc.work, {"a": "old", "big": "old" * 1000, "z": "old"})
    with open_conversation(agenc, sh("echo new | tee a big z")) as conversation:
        conversation.say("Go.")
        before, real = tree(agenc.work), os.pwrite

        def nearly_full(descriptor, data, offset):
            if offset >= 1000:
                raise OSError(errno.ENOSPC, "No space left on device")
            return real(descriptor, data[:1000], offset)

        monkeypatch.setattr(atomic.os, "pwrite", nearly_full)

        assert go(conversation, back(conversation, 0)) == {"big": "No space left on device"}
        assert {path.name: path.read_text() for path in agenc.work.iterdir()} == {
            "a": "old",
            "big": "new\n",
            "z": "old",
        }
        go(conversation, undo(conversation))
        assert tree(agenc.work) == before


def test_a_rewind_keeps_links_and_owners_and_separates_files_that_the_model_linked(agenc):
    write(agenc.work, dict.fromkeys(["linked", "theirs", "a", "b"], "old") | {"a": "a's own"})
    (agenc.folder / "elsewhere").hardlink_to(agenc.work / "linked")
    (agenc.work / "twin").hardlink_to(agenc.work / "linked")
    os.chown(agenc.work / "theirs", owner := os.getuid() or 1234, -1)
    start = tree(agenc.work)
    with open_conversation(agenc, sh("echo new | tee linked theirs; ln -f b a")) as conversation:
        conversation.say("Go.")

        assert go(conversation, back(conversation, 0)) == {}

    assert tree(agenc.work) == start and (agenc.work / "theirs").stat().st_uid == owner
    assert (agenc.work / "linked").stat().st_nlink == 3


def test_a_file_saved_after_the_plan_was_made_is_not_overwritten(agenc):
    with open_conversation(agenc, sh("touch a")) as conversation:
        conversation.say("Go.")
        planned = back(conversation, 0)
        write(agenc.work, {"a": "just saved"})

        assert go(conversation, planned) == {"a": "it was changed meanwhile"}

    assert (agenc.work / "a").read_text() == "just saved"


def test_the_terminal_names_guarded_files_restores_one_with_a_key_and_takes_an_undo_back(agenc):
    write(agenc.work, {".env": f"KEY={KEY}\nA=1\n", "prod.yaml": "old"})
    start, config = tree(agenc.work), '[permissions]\ndeny = ["Edit(prod.yaml)"]\n'
    with converse(agenc, [edit(".env", "A=1", "A=2"), DONE], BYPASS, "Go.", config=config) as terminal:
        terminal.rests("Done.")
        write(agenc.work, {"prod.yaml": "mine"})
        before = tree(agenc.work)
        terminal.say("/rewind both")
        terminal.sees("before which message?")
        terminal.press(ENTER)
        terminal.sees("Rewind?")
        assert "This will overwrite prod.yaml, which the rule Edit(prod.yaml)" in terminal.text
        terminal.say("y")
        terminal.rests("Rewound.")
        assert tree(agenc.work) == start

        write(agenc.work, {"later": "written after the rewind"})
        terminal.say(CTRL_U + "/rewind undo")
        terminal.sees("Undo the rewind?")
        terminal.say("y")
        terminal.rests("The rewind is undone")
        assert tree(agenc.work) == before

        terminal.say("/rewind undo")
        terminal.sees("Undo the last undo?")
        terminal.say("y")
        terminal.rests("The last undo is undone")

    assert (agenc.work / "later").read_text() == "written after the rewind"
    assert not [path for path in agenc.home.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]
