"""The manual names everything that the program has, and its examples work."""

import re
from pathlib import Path
from typing import get_args

import click
import pytest

from agenc_es.commands import COMMANDS, load_command
from agenc_es.commands._options import run_options
from agenc_es.config import files
from agenc_es.config.options import OPTIONS
from agenc_es.events.codec import EVENT_TYPES
from agenc_es.events.types import FORMAT_VERSION, EndReason
from agenc_es.projections import stream_json
from agenc_es.projections.fold import fold_all
from agenc_es.projections.summary import summarise
from agenc_es.providers.presets import PRESETS
from agenc_es.store.database import newest_format
from agenc_es.store.store import Store
from tests.rig import logs

ROOT = Path(__file__).parent.parent


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8")


def example(name, language):
    return re.search(f"```{language}\n(.*?)```", page(name), re.DOTALL)[1]


def missing(names, text):
    return [name for name in names if f"`{name}`" not in text]


def flags_of(command):
    options = [each for each in command.params if isinstance(each, click.Option)]
    return {flag for option in options for flag in option.opts + option.secondary_opts}


def flags_in(text):
    return set(re.findall(r"[` ](--?[a-z][a-z-]*|-[A-Z]\b)", text))


def test_the_flags_of_a_run_are_those_documented():
    documented = flags_in(page("command-line").partition("## Exit codes")[0])

    assert documented == flags_of(load_command("run")) | {"-h", "--help"}


def test_each_command_is_documented_with_exactly_its_flags():
    rows = dict(re.findall(r"^\| `agenc (\w+)(.*)", page("command-line"), re.MULTILINE))
    of_a_run = flags_of(click.command("run")(run_options(lambda: None)))

    assert rows.keys() == COMMANDS.keys()
    for name in COMMANDS:
        inherited = of_a_run if "The flags of a run" in rows[name] else set()
        assert flags_in(rows[name]) | inherited == flags_of(load_command(name)), name


def test_the_table_of_commands_has_every_command_module_and_the_first_sentence_of_its_help():
    modules = {path.stem.removesuffix("_") for path in ROOT.glob("agenc_es/commands/[a-z]*.py")} - {"run"}

    assert {name: load_command(name).get_short_help_str(200) for name in modules} == COMMANDS


def test_every_key_of_a_result_and_of_a_listing_is_documented():
    state = fold_all(logs.records())
    result = stream_json.result("id", state, 0, "", "completed")

    assert missing([*result, *result["tokenUsage"], *summarise(state)], page("command-line")) == []


def test_every_config_key_and_variable_is_documented():
    names = [name for option in OPTIONS for name in (option.key, option.variable) if name]

    assert missing([*names, *(preset.variable for preset in PRESETS.values())], page("configuration")) == []


def test_the_example_config_loads_without_a_warning(tmp_path):
    (path := tmp_path / "config.toml").write_text(example("configuration", "toml"))

    assert files.read(path, pytest.fail, str(tmp_path))["provider"] == "ollama"


def test_every_event_type_reason_and_format_is_documented():
    text = page("log-format")

    assert missing([*EVENT_TYPES, *get_args(EndReason)], text) == []
    assert f"tables | {newest_format()} |" in text and f"transcripts | {FORMAT_VERSION} |" in text


def test_the_tables_are_as_documented(tmp_path):
    logs.stored(tmp_path)

    with Store(tmp_path) as store:
        for (table,) in store.query("SELECT name FROM sqlite_master WHERE type = 'table'"):
            columns = ", ".join(f"`{name}`" for (name,) in store.query("SELECT name FROM pragma_table_info(?)", table))
            assert f"| `{table}` | {columns} |" in page("log-format")


def test_every_link_leads_to_a_file():
    links = [
        path.parent / target
        for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
        for target in re.findall(r"\]\(([^#):]+)[#)]", path.read_text(encoding="utf-8"))
    ]

    assert links and [str(link) for link in links if not link.exists()] == []


def test_every_link_to_a_section_leads_to_its_heading():
    def sections(path):
        headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
        return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]

    links = [
        (path.parent / (target or path.name), section)
        for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
        for target, section in re.findall(r"\]\(([^#):]*)#([^)]+)\)", path.read_text(encoding="utf-8"))
    ]

    assert links and [(path.name, section) for path, section in links if section not in sections(path)] == []


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\(docs/(.*?)\)", (ROOT / "README.md").read_text(encoding="utf-8"), re.MULTILINE)

    assert sorted(listed) == sorted(path.name for path in ROOT.glob("docs/*.md"))
