"""`/NAME` in the terminal."""

from tests.rig.files import write
from tests.rig.model import Reply
from tests.rig.terminal import TAB, converse


def test_a_skill_is_completed_listed_and_invoked_and_shadows_no_command(agenc):
    files = {
        f"{x}/SKILL.md": f"---\ndescription: About {x}.\n---\nSteps of {x} for $ARGUMENTS." for x in ("fix-it", "ps")
    }
    write(agenc.work / ".agents/skills", files | {"bad/SKILL.md": ""})

    with converse(agenc, [Reply("First."), Reply("Second.")]) as terminal:
        terminal.sees("A skill was left out")
        terminal.press("/fix-")
        terminal.sees("About fix-it.")
        terminal.press(TAB)
        terminal.sees("/fix-it", times=2)
        terminal.say(" 12")
        terminal.rests("First.")
        for typed, shown in [
            ("/ps", "No services"),
            ("/fix", "Did you mean /fix-it?"),
            ("/help", "About fix-it."),
            (" /fix-it", "Second."),
        ]:
            terminal.say(typed)
            terminal.rests(shown)
        assert "About ps." not in terminal.text
        terminal.leave()

    invoked, plain = (request.items[-1].text for request in terminal.model.requests)
    assert invoked.startswith("/fix-it 12\n") and invoked.endswith("Steps of fix-it for 12.") and plain == " /fix-it"
