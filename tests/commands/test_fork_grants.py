"""What a fork may touch of what its parent was granted or denied."""

import pytest

from tests.rig.agenc import DONE, call, sh
from tests.rig.files import tree, write


@pytest.mark.sandbox
@pytest.mark.parametrize("added", [".", "..", "sub"])
def test_a_fork_cannot_write_to_its_parents_workspace_but_keeps_other_added_folders(agenc, tmp_path_factory, added):
    write(agenc.work, {"sub/a.txt": "one"})
    other, into = tmp_path_factory.mktemp("other"), tmp_path_factory.mktemp("fork")
    attempt = f"python3 -c \"open('{other}/new', 'w'); open('{agenc.work}/sub/new', 'w')\""
    model = agenc.serve([DONE, sh(attempt), call("Write", file_path=f"{agenc.work}/sub/b.txt", content="x"), DONE])
    assert agenc.run(model, "--add-dir", added, "--add-dir", other, bypass=False).code == 0
    before = tree(agenc.work)

    agenc("fork", "last", "--at", 1, "--into", into, "-p")

    assert tree(agenc.work) == before and (other / "new").exists()


def test_a_deny_rule_that_names_the_parents_folder_guards_the_forks_copy_too(agenc):
    write(agenc.work, {"golden.txt": "one"})
    (config := agenc.folder / "extra.toml").write_text(f'permissions.deny = ["Edit({agenc.work}/golden.txt)"]')
    edit = call("Edit", file_path="golden.txt", old_string="one", new_string="two")
    model = agenc.serve([DONE, call("FileRead", file_path="golden.txt"), edit, DONE])
    assert agenc.run(model, "--config", config, bypass=False).code == 0

    agenc("fork", "last", "--at", 1, "--into", into := agenc.folder / "fork", "-p")

    assert (into / "golden.txt").read_text() == "one" and len(model.requests) == 4
