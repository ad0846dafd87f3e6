"""`agenc doctor`: running the checks of a set-up, and printing a line for each."""

import json
import sys
from collections.abc import Callable, Iterator

from agenc_es.config.keys import Keys
from agenc_es.config.load import SessionOptions, load
from agenc_es.harness import setup_checks, trial_turn
from agenc_es.harness.setup_checks import Check
from agenc_es.ui import plain
from agenc_es.util.errors import AgencError, describe_error


def run_doctor(options: SessionOptions, *, as_json: bool) -> int:
    keys, checks, sessions = Keys(options.environment, options.home), list[Check](), list[str]()
    for check in _checks(options, keys, sessions.append):
        checks.append(check := check._replace(detail=keys.redactor.clean_text(check.detail)))
        if not as_json:
            show(check)
    ok, session = all(check.status != "fail" for check in checks), next(iter(sessions), None)
    if as_json:
        print(json.dumps({"ok": ok, "sessionId": session, "checks": [check._asdict() for check in checks]}))
    else:
        report = f" For a bug report: agenc export {session} --format transcript -o doctor.jsonl" if session else ""
        plain.say(f"\n{setup_checks.conclusion(checks)}{report}")
    return int(not ok)


def show(check: Check) -> None:
    status = "FAIL" if check.status == "fail" else check.status
    plain.say(f"{status:<5} {check.name:<12} {' '.join(check.detail.split())}")
    if check.fix:
        plain.say(f"{'':<19}{' '.join(check.fix.split())}")
    sys.stdout.flush()


def _checks(options: SessionOptions, keys: Keys, on_session: Callable[[str], None]) -> Iterator[Check]:
    warnings = list[str]()
    try:
        root = options.workspace().root
        config = load(options, root, keys, warnings.append, recorded={})
    except (AgencError, OSError) as error:
        yield Check("config", "fail", describe_error(error)[1])
        return
    settings = config.settings
    yield Check("config", "warn" if warnings else "ok", f"{settings.provider}, {settings.model}", " ".join(warnings))
    if sys.stderr.isatty():
        plain.note(f"Waiting for {settings.model}...")
    try:
        trial = trial_turn.take(config, keys, options.home, root)
    except (AgencError, OSError) as error:
        yield Check("session", "fail", describe_error(error)[1])
    else:
        on_session(trial.session)
        yield from setup_checks.of_turn(trial, config, keys)
    yield setup_checks.of_sandbox(settings)
    yield from setup_checks.of_skills(settings)
    yield from setup_checks.of_servers(config.servers, keys, root)
