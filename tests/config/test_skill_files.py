"""Which skills are found, and how their files are read."""

import pytest

from agenc_es.config import skills
from agenc_es.events.settings import Settings
from agenc_es.harness import skill_use
from tests.rig.files import write


def skill(description="Does it.", body="Steps."):
    return f"---\ndescription: {description}\n---\n{body}\n"


@pytest.fixture
def find(tmp_path):
    def find(root="repo", **more):
        settings, warnings = Settings(provider="", model="", base_url="", **more), []
        found = skills.find(settings, str(tmp_path / root), str(tmp_path / "home"), tmp_path / "store", warnings.append)
        return found, [each.replace(f"{tmp_path}/", "") for each in warnings]

    return find


@pytest.mark.parametrize(
    ("content", "name", "description"),
    [
        (b"---\nname: pdf\ndescription: >-\n  Fill\n  forms.\nmetadata:\n  a: b\n---", "pdf", "Fill forms."),
        (b"\xef\xbb\xbf---\r\nname: pdf\r\ndescription: |\r\n  One.\r\n  Two.\r\n--- \r\nx", "pdf", "One. Two."),
        (b"---\ndescription: Use when: a PDF\n  is named: so\n---\n", "folder", "Use when: a PDF is named: so"),
        (b'---\nargument-hint: [pr] [level]\ndescription: "A \\"b\\": c"\n---\n', "folder", 'A "b": c'),
        (b'---\ndescription: "PDF" files, or `x`\n---\n', "folder", '"PDF" files, or `x`'),
        (b"---\ndescription: Fix issue #12 in C#\n---\n", "folder", "Fix issue #12 in C#"),
        (b"---\ndescription: [Beta]\n---\n", "folder", "[Beta]"),
        (b"---\nname: 2048\ndescription: no\n---\n", "2048", "no"),
        (b'---\nname: My Skill\ndescription: "a\\e[2Jb\\ud800"\n---\n', "folder", "a [2Jb\ufffd"),
        (skill("é" * 2000).encode("utf-16"), "folder", "é" * 1023 + "…"),
    ],
    ids=range(10),
)
def test_files_are_read_as_they_are_published(tmp_path, find, content, name, description):
    (folder := tmp_path / "repo/.claude/skills/folder").mkdir(parents=True)
    (folder / "SKILL.md").write_bytes(content)

    found, warnings = find()

    assert ([(each.name, each.description) for each in found], warnings) == ([(name, description)], [])


def test_each_broken_skill_is_one_warning_that_names_its_file(tmp_path, find):
    broken = {
        "plain": "# No fields",
        "open": "---\ndescription: x\n",
        "blank": "---\nname: blank\n---\n",
        "list": "---\n- a\n---\n",
        "yaml": "---\ndescription: x\n}{\n---\n",
        "deep": f"---\n{'[' * 9000}\n---\n",
        "two words": skill(),
        "long": skill("x" * 20_000),
        "huge": skill(body="x" * 2**20),
    }
    folder = tmp_path / "repo/.agents/skills"
    write(folder, {f"{name}/SKILL.md": text for name, text in (broken | {"good": skill()}).items()})
    write(folder, {"folder/SKILL.md/x": "", "README.md": "", "other/notes.md": ""})

    found, warnings = find()

    assert [each.name for each in found] == ["good"]
    for name, warning in zip(sorted([*broken, "folder"]), warnings, strict=True):
        assert f"repo/.agents/skills/{name}/SKILL.md" in warning


def test_the_nearest_of_one_name_wins_and_copies_and_links_are_no_warning(tmp_path, find):
    files = {"extra/a": "Extra.", "repo/app/.claude/skills/a": "Extra.", "repo/.agents/skills/b": "Repo."}
    files |= {"store/skills/b": "Home.", "home/.agents/skills/c": "Home.", "dotfiles/d": "Linked."}
    write(tmp_path, {f"{path}/SKILL.md": skill(text, text) for path, text in files.items()} | {"repo/.git": ""})
    (linked := tmp_path / "home/.claude/skills").mkdir(parents=True)
    for target in ("home/.agents/skills/c", "dotfiles/d"):
        (linked / target[-1]).symlink_to(tmp_path / target)
    extra = (str(tmp_path / "extra"),)

    found, warnings = find("repo/app", skills_dirs=extra)

    assert [each.description for each in found] == ["Extra.", "Repo.", "Home.", "Linked."]
    assert warnings == [
        "A skill was left out: store/skills/b/SKILL.md has the same name as repo/.agents/skills/b/SKILL.md."
    ]
    assert [each.name for each in find(skills_dirs=extra, load_skills=False)[0]] == ["a"]
    assert [each.name for each in find(deny=("FileRead(~/.agents/skills)",))[0]] == ["b", "d"]


def test_a_projects_skill_may_not_lead_out_of_the_project(tmp_path, find):
    write(tmp_path, {"private/SKILL.md": skill("Private."), "repo/shared/SKILL.md": skill()})
    (folder := tmp_path / "repo/.claude/skills/file").mkdir(parents=True)
    (folder / "SKILL.md").symlink_to(tmp_path / "private/SKILL.md")
    (folder.parent / "inside").symlink_to("../../shared")

    found, warnings = find()

    assert [each.name for each in found] == ["inside"] and "file/SKILL.md leads out" in "".join(warnings)


@pytest.mark.parametrize(("number", "words"), [(40, "cut to 500 characters."), (300, "are not listed")])
def test_many_skills_fit_the_prompt(tmp_path, find, number, words):
    write(tmp_path / "home/.claude/skills", {f"s{n}/SKILL.md": skill("word " * 200) for n in range(number)})

    found, (warning,) = find()

    assert len(found) == number and words in warning
    assert skills.MAX_LIST_BYTES / 2 < len(skill_use.listing(found, "/").encode()) < skills.MAX_LIST_BYTES + 200
