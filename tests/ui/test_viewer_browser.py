"""The page in headless Chromium. Every test also fails on a script error, a refusal by the policy, or a request."""

import math

import pytest
from attrs import evolve

from agenc_es.diagnosis.detectors import explain
from agenc_es.events.parts import Usage
from agenc_es.projections.run import Attempt, Call, Process, Trial, TrialError, Unreadable
from agenc_es.ui.viewer.limits import Limits
from agenc_es.ui.viewer.page import page
from tests.rig.viewer import changed, chromium, ran, recorded, run_with

SHOWN = ".row:not([hidden])"
LONG = "\n".join(f"line {number}" for number in range(50))
RUN = run_with(
    {"source": "user", "text": "Mend the build."},
    ran("make", f"{LONG}\nmissing a.b(c)", exit_code=2),
    ran("edit", "ok") | {"files": (changed("one\ntwo\n", "one\n2\n"),), "reasoning": "Perhaps a typo."},
    {"text": "Mended."},
)


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def show(browser, tmp_path):
    path, complaints, requests = tmp_path / "page.html", [], set()
    with browser.new_context(offline=True, color_scheme="light") as context:
        tab = context.new_page()
        tab.on("pageerror", lambda error: complaints.append(error))
        tab.on("console", lambda message: complaints.append(message.text))
        tab.on("request", lambda request: requests.add(request.url.partition("#")[0]))

        def open_page(*runs, at="", **limits):
            path.write_text(page("a job", runs, Limits(**limits)).html, encoding="utf-8")
            tab.goto(path.as_uri() + at)
            return tab

        open_page.complaints = complaints
        yield open_page
    assert not complaints and requests == {path.as_uri()}


def texts(tab, selector):
    return tab.locator(selector).all_text_contents()


def press(tab, *keys):
    for key in keys:
        tab.keyboard.press(key)


def test_a_finding_comes_first_and_links_to_its_step_even_when_a_search_hides_it(show):
    run = recorded("stream-retry-failure")
    primary, tab = explain(run)[0], show(run)
    assert texts(tab, "h2")[0] == "Findings" and texts(tab, ".finding.primary .kind") == [primary.kind]

    for _ in range(2):  # the second time, the address does not change
        tab.fill("input", "nothing says this")
        tab.click(".finding.primary a")
        tab.wait_for_selector(f"#step-{primary.at}[open] > summary:focus")
        assert "failed" in tab.inner_text(f"#step-{primary.at} .body")


def test_search_is_literal_ignores_case_and_unfolds_what_it_finds(show):
    tab = show(RUN)
    for query, steps in {"A.B(": ["2"], "mend": ["1", "4"], "typo": ["3"], "-two": ["3"], ".*": []}.items():
        tab.fill("input", query)
        assert texts(tab, f"{SHOWN} .number") == steps and texts(tab, "output") == [f"{len(steps)} of 4 steps"]

    tab.fill("input", "A.B(")
    press(tab, "Enter")
    assert tab.wait_for_selector("mark.current").inner_text() == "a.b("

    press(tab, "/", "Escape")
    assert texts(tab, "output") == ["1 of 4 steps"]
    press(tab, "c")
    assert texts(tab, "output") == ["4 steps"] and not texts(tab, ".step mark")
    tab.click("#trouble")
    assert texts(tab, f"{SHOWN} .number") == ["2"]


def test_a_match_far_down_the_open_steps_is_marked_when_it_comes_into_view(show):
    tab = show(run_with(*[{"text": "a needle"}] * 100))
    press(tab, "e")
    tab.wait_for_selector("#step-100 .body", state="attached")

    tab.fill("input", "needle")
    tab.focus("#step-100 > summary")
    press(tab, "k")

    assert tab.wait_for_selector("#step-99 mark").text_content() == "needle"


def test_long_output_starts_folded_and_short_output_and_diffs_do_not(show):
    tab = show(RUN)
    assert not texts(tab, ".body")

    press(tab, "e")

    tab.wait_for_selector("#step-4 .body")
    assert (texts(tab, "del"), texts(tab, "ins")) == (["-two"], ["+2"]) and tab.is_visible("ins")
    assert tab.is_visible("#step-3 .fold pre >> nth=0") and tab.is_hidden("#step-2 .fold pre")
    tab.click("#step-2 .fold summary")
    assert tab.inner_text("#step-2 .fold pre").startswith(LONG)
    press(tab, "e")
    assert not texts(tab, ".step[open]")


def test_keys_move_among_steps_and_do_nothing_while_typing(show):
    tab = show(RUN)

    press(tab, "j", "j", "j", "k", "Enter")
    assert texts(tab, ".step[open] .number") == ["2"]
    press(tab, "/", "t", "e")

    assert tab.input_value("input") == "te"
    assert tab.get_attribute("html", "data-theme") is None
    press(tab, "Escape", "?")
    assert tab.is_visible("#keys")


def test_the_theme_follows_the_system_until_it_is_switched(show):
    tab = show(RUN)

    def is_dark():
        return int(tab.evaluate("getComputedStyle(document.body).backgroundColor")[4:].split(",")[0]) < 128

    assert not is_dark()
    tab.emulate_media(color_scheme="dark")
    assert is_dark()
    press(tab, "t")
    assert not is_dark()
    tab.click("#theme")
    assert is_dark()


def test_the_chart_marks_retries_and_compactions_and_leads_to_steps(show):
    usage = Usage(input=2000, cached=1500, output=7)
    attempt = Attempt(request=1, seq=1, purpose="turn", time=0, size=1, shared=0, usage=usage, cost=0.25)
    retried = {"attempts": (evolve(attempt, error="truncated", usage=Usage(), cost=None), attempt)}
    service = Process(step=3, pid=1, command="serve", detached=True, started=0)
    steps = retried, {"kind": "compaction"}, {"usage": usage}
    tab = show(run_with(*steps, processes=(service, evolve(service, ended=2, exit_code=3)), updated=5))
    assert [tab.locator(each).count() for each in (".mark.retry", ".mark.compaction", "path.cost")] == [1, 1, 1]
    assert texts(tab, ".bar .note") == ["still running · 5.0s", "exit 3 · 2.0s"]

    tab.focus(".chart")
    press(tab, "ArrowRight")
    assert texts(tab, ".readout") == ["Step 1, request 1 · 2,000 in (75% cached) · 7 out · $0.2500"]
    press(tab, "End", "Enter")
    tab.wait_for_selector("#step-3[open]")


def test_hostile_text_stays_text_wherever_it_is(show):
    markup = '</script><script>document.title="ran"</script><!--<img src=x.png>$data \u2028'
    text, shown = f"{markup}\x1b]0;x\x07\0\ud800\u202e", markup + r"\x1b]0;x\x07\x00\ud800\u202e"
    call = Call(id=text, name=text, arguments=text, command=f"{text} ", result=text, stopped=(text,))
    step = {"text": text, "reasoning": text, "calls": (call,), "files": (changed("", markup, text),), "time": math.nan}
    error = TrialError(type=text, message=text, traceback=text)
    trial = Trial(name=text, task=text, error=error, verifier_output=text, phases={text: (0, math.inf)})
    process = Process(step=1, pid=1, command=text, detached=False, started=0, ended=1, stopped_by=text)
    run = run_with(step, name=text, model=text, trial=trial, processes=(process,), warnings=(text,), started=1e300)

    tab = show(run, Unreadable(text, text))
    assert texts(tab, ".row a") == [shown] and not texts(tab, "img, main script")
    tab.click(".row a")
    tab.click(".step summary")

    assert tab.text_content(".body > .prose") == shown == tab.text_content(".call .fold pre")
    assert texts(tab, "ins")[0].startswith(f"+{markup}") and not texts(tab, "img, main script")
    assert tab.title().startswith("</script>")


def test_the_policy_stops_markup_and_requests_even_if_the_script_tried(show):
    tab = show(RUN)

    markup = tab.evaluate("() => { try { document.body.innerHTML = '<b>' } catch (error) { return error.name } }")
    fetched = tab.evaluate("fetch('data:,harmless').then(() => true, () => false)")

    assert (markup, fetched) == ("TypeError", False)
    assert any("Content Security Policy" in each for each in show.complaints)
    tab.close()
    show.complaints.clear()


def test_a_link_reaches_the_end_of_two_thousand_steps_on_a_narrow_screen(show):
    steps = [ran(f"print {number} {'x' * 300}", LONG) | {"usage": Usage(input=number)} for number in range(1, 2001)]
    tab = show(run_with(*steps))
    tab.set_viewport_size({"width": 360, "height": 700})

    tab.goto(f"{tab.url}#run-1/1990")

    box = tab.wait_for_selector("#step-1990 .command").bounding_box()
    assert 0 < box["y"] < 700 and tab.evaluate("document.documentElement.scrollWidth") == 360
    assert tab.locator(".step").count() == 2000 and tab.locator(".body").count() == 1


def test_a_link_to_the_last_step_shows_all_of_it(show):
    tab = show(run_with(*[ran("make", "one\ntwo\nthree")] * 60), at="#run-1/60")

    box = tab.locator("#step-60 .body").bounding_box()
    assert box["y"] + box["height"] <= tab.viewport_size["height"]


def test_the_page_says_what_it_masked_and_left_out(show):
    tab = show(run_with(*[{"text": f"ghp_{'a' * 36} {'x' * 500}"}] * 10), steps=4, text=200)

    assert texts(tab, ".number") == ["1", "2", "9", "10"] and texts(tab, ".gap") == ["6 steps left out of this page"]
    assert "1 secret masked" in tab.inner_text("footer") and "4 texts cut to 200" in tab.inner_text("footer")


def test_a_job_is_filtered_and_sorted_and_keeps_its_place_while_a_trial_is_read(show):
    cut, helper = recorded("stream-retry-failure"), run_with({"text": "Helping."}, name="helper")
    trials = [
        evolve(cut if n % 89 == 0 else RUN, name=f"t{n}", cost=n, trial=Trial(name="", task="", reward=n % 89 > 0))
        for n in range(445)
    ]
    tab = show(*trials[:-1], evolve(trials[-1], subagents=(helper,)), Unreadable("torn", "It is not JSON."))
    assert texts(tab, ".figures dd")[:3] == ["446", "440", "1"] and "torn It is not JSON." in tab.inner_text("main")

    tab.click(".group a")
    tab.wait_for_selector("#clear")
    assert texts(tab, f"{SHOWN} a") == ["t0", "t89", "t178", "t267", "t356"]
    tab.click("#clear")
    tab.dblclick("th >> text=Cost")
    tab.fill("input", "T44")
    assert texts(tab, f"{SHOWN} a") == ["t444", "t443", "t442", "t441", "t440", "t44"]

    press(tab, "Enter", "Enter")
    tab.click(".links a")
    tab.wait_for_selector("h1 >> text=helper")
    press(tab, "u")
    tab.wait_for_selector("h1 >> text=t444")
    press(tab, "u")
    assert tab.text_content(".row a:focus") == "t444" and texts(tab, "output") == ["6 of 445 trials"]


def test_an_address_that_names_nothing_says_so(show):
    tab = show(run_with(*[{"text": "a"}] * 10), steps=4)
    reasons = {"#run-9/": "nothing at #run-9/", "#run-1/99": "no step 99", "#run-1/5": "left out", "#x": "at #x"}
    for at, reason in reasons.items():
        tab.goto(tab.url.partition("#")[0] + at)
        tab.wait_for_selector(f"#notice >> text={reason}")
    tab.click("#step-9 summary")
    tab.wait_for_selector("#notice", state="hidden")


def test_a_job_is_filtered_by_outcome_kind_and_task_and_its_trials_link_to_their_siblings(show):
    broken = Trial(name="", task="a", reward=0, verifier_output="test.sh: line 3: uvx: command not found")
    late = evolve(broken, error=TrialError(type="AgentTimeoutError"), phases={"agent_execution": (0, 36.9)})
    failing = Trial(name="", task="b", reward=0, verifier_output="FAILED t.py::x - assert passed\n1 failed, 2 passed")
    trials = broken, late, failing, Trial(name="", task="b", reward=1)
    tab = show(*(evolve(RUN, name=f"t{n}", trial=x, started=1, updated=10.1) for n, x in enumerate(trials)))
    assert texts(tab, ".group .kind")[0] == "verifier_broken" and texts(tab, ".group a")[0] == "2 trials"
    assert texts(tab, ".task .note") == ["0 of 2", "1 of 2"] and "AgentTimeoutError" in texts(tab, ".others .badge")

    for query, found in {"passed": ["t3"], "verifier broken": ["t0", "t1"], "timeout": ["t1"], "": None}.items():
        tab.fill("input", query)
        assert texts(tab, f"{SHOWN} a") == (found or ["t0", "t1", "t2", "t3"])
    tab.select_option("[name=outcome]", "failed")
    tab.select_option("[name=task]", "b")
    assert texts(tab, f"{SHOWN} a") == ["t2"]
    tab.click("#clear")
    tab.select_option("[name=kind]", "AgentTimeoutError")
    tab.click(f"{SHOWN} a")
    tab.wait_for_selector("h1 >> text=t1")
    assert "36.9s" in texts(tab, ".figures dd")
    tab.click(".siblings .squares a")
    tab.wait_for_selector("h1 >> text=t0")


def test_back_escape_and_reload_keep_the_filter_theme_scroll_and_open_step(show):
    run = run_with(*[ran("make", "ok")] * 100)
    tab = show(*(evolve(run, name=f"t{n}", trial=Trial(name="", task="a", reward=1)) for n in range(60)))

    def top(selector):
        return pytest.approx(tab.wait_for_selector(selector).bounding_box()["y"], abs=2)

    tab.fill("input", "passed")
    press(tab, "Escape", "t")
    tab.eval_on_selector("#trial-30", "row => row.scrollIntoView()")
    row = top("#trial-33").expected
    for leave in (tab.go_back, lambda: press(tab, "Escape")):
        tab.click("#trial-33 a")
        tab.wait_for_selector(".step")
        leave()
        assert top("#trial-33") == row and tab.input_value("input") == "passed"
    tab.reload()
    assert top("#trial-33") == row and tab.input_value("input") == "passed"
    assert tab.get_attribute("html", "data-theme") == "dark"

    tab.click("#trial-33 a")
    tab.wait_for_selector("#step-50").evaluate("row => row.scrollIntoView()")
    press(tab, "j", "Enter")
    tab.wait_for_selector(".body")
    (number,) = texts(tab, ".step[open] .number")
    assert 45 < int(number) <= 50 and tab.evaluate("location.hash") == f"#run-33/{number}"
    step = top(".step[open]").expected
    tab.reload()
    assert top(".step[open]") == step


def test_search_scrolls_to_a_match_and_covers_labels_findings_verifier_output_and_pids(show):
    attempt = Attempt(request=1, seq=1, purpose="turn", time=0, size=1, shared=0, error="truncated")
    steps = [ran(f"ls {n}", "a\n\n\n\n") for n in range(80)]
    steps += [{"kind": "compaction"}, {"attempts": (attempt,)}]
    steps += [ran("x", f"{LONG}\nbash: needle: command not found"), {"text": "Done."}]
    process = Process(step=2, pid=4711, command="serve", detached=True, started=0, log="/logs/1.log")
    trial = Trial(name="", task="", reward=0, verifier_output="FAILED t.py::test_port - refused\n1 failed")
    tab = show(run_with(*steps, processes=(process,), trial=trial))
    assert texts(tab, ".caption") == ["pid 4711 · log /logs/1.log"]

    for query, step in {"needle": "83", "compaction": "81", "failed model": "82", "4711": "2"}.items():
        tab.fill("input", query)
        mark = tab.locator("mark.current")
        assert texts(tab, f"{SHOWN} .number") == [step] and mark.text_content() == query
        assert 0 < mark.bounding_box()["y"] < tab.viewport_size["height"]
    assert texts(tab, "#step-2 .fold pre") == ["a"]
    tab.fill("input", "test_port")
    assert texts(tab, "output button") == ["Findings", "Verifier output"] and tab.is_visible(".attachments mark")

    tab.click("#clear")
    tab.click("#trouble")
    assert {"82", "83"} <= set(texts(tab, f"{SHOWN} .number")) <= {"82", "83", "84"}
    tab.set_viewport_size({"width": 390, "height": 700})
    box = tab.locator("#step-82 .badge.bad").bounding_box()
    assert box["x"] + box["width"] <= 390 == tab.evaluate("document.documentElement.scrollWidth")


def test_a_compaction_among_many_requests_is_easy_to_hit(show):
    steps = [{"usage": Usage(input=9)}] * 200
    tab = show(run_with(*steps, {"kind": "compaction"}, *steps))

    box = tab.locator(".mark.compaction").bounding_box()
    tab.mouse.click(box["x"] + box["width"] / 2 + 10, box["y"] + 12)

    assert tab.wait_for_selector(".step[open] .who").text_content() == "compaction"


def test_an_open_step_gives_its_request_and_the_command_for_it(show):
    attempt = Attempt(request=7, seq=20, purpose="turn", time=0, size=1, shared=0)
    tab = show(run_with({"attempts": (attempt,), "seq": 21}, target="/private/a run.jsonl"))

    tab.click("#step-1 > summary")

    tab.wait_for_selector("#step-1 .position")
    assert texts(tab, "#step-1 .position") == ["step 1, event 21, request 7"]
    assert texts(tab, "#step-1 .argument code") == ["agenc show 'a run.jsonl' --request 7"]
