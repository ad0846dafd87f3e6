// One step of the timeline: its line, and the body that is made when it is opened.

const OPEN_LINES = 14; // a longer output starts folded

const hasFailed = (call) => Boolean(call.exit) || (call.status != null && call.status !== "ok");
const hasTrouble = (step) =>
  Boolean(
    step.who === "failure" || step.findings.length || step.failures || step.errorInOutput || step.calls?.some(hasFailed),
  );

/** Everything in a step that a search looks at. */
function stepText(step) {
  const labels = [...stepBadges(step), ...(step.calls ?? []).flatMap(callBadges)].map((each) => each.textContent);
  const calls = step.calls?.map((call) => [call.name, call.command, call.arguments, call.result, call.stopped]);
  const files = step.files?.map((file) => [file.path, file.diff]);
  const failures = step.failures?.map((failure) => [failure.error, failure.message]);
  const attached = [step.findings.map((finding) => finding.message), step.processes.map(pidAndLog)];
  const texts = [step.who, labels, step.text, step.reasoning, step.observation, calls, files, failures, attached];
  return texts.flat(Infinity).join("\n");
}

function callBadges(call) {
  const status = call.exit ? `exit ${call.exit}` : hasFailed(call) && call.status.replace("_", " ");
  const stopped = call.stopped.length > 0 && badge(`stopped ${call.stopped.length}`, "warn");
  return [status && badge(`tool failed: ${status}`, "bad"), stopped].filter(Boolean);
}

function stepBadges(step) {
  const worst = step.calls?.find(hasFailed) ?? step.calls?.find((call) => call.stopped.length);
  const badges = [
    step.findings.map((finding) => badge(finding.kind, "solid")),
    step.inherited && badge("inherited"),
    step.failures && badge(plural(step.failures.length, "failed model request"), "bad"),
    step.calls?.length > 1 && badge(`+${plural(step.calls.length - 1, "call")}`),
    worst && callBadges(worst),
    step.errorInOutput && badge("error in output", "warn"),
    step.files && badge(plural(step.files.length + (step.moreFiles ?? 0), "file"), "info"),
  ];
  return badges.flat().filter(Boolean);
}

function stepLine(step, started) {
  const first = step.calls?.[0];
  const action = first && (first.command || `${first.name} ${first.arguments[0]?.[1] ?? ""}`);
  const words = step.text || (!first && (step.reasoning || step.observation));
  return h(
    "summary",
    h("span.number", String(step.number)),
    h(`span.who.${step.who}`, step.who),
    h("span.preview", action && h("code", action.slice(0, 200)), words && h("span", words.slice(0, 200))),
    h("span.badges", stepBadges(step)),
    h("span.when", started != null && step.time >= started && duration(step.time - started)),
  );
}

function stepBody(step) {
  function output(label, text) {
    const shown = trimLines(text);
    const lines = shown.split("\n").length;
    const open = lines <= OPEN_LINES && shown.length < 2000;
    return fold([label, h("span.note", plural(lines, "line"))], open, h("pre", shown));
  }

  function argument([name, value]) {
    const long = value.length > 160 || value.includes("\n");
    return long ? output(name, value) : h("p.argument", h("span.note", name), h("code", value));
  }

  function call(each) {
    return h(
      "div.call",
      h("header", h("b", each.name), callBadges(each), each.seconds != null && h("span.note", duration(each.seconds))),
      each.command && h("pre.command", each.command),
      each.arguments.map(argument),
      each.stopped.map((command) => argument(["stopped", command])),
      each.result?.trim() && output("output", each.result),
      !each.result?.trim() &&
        !step.observation &&
        h("p.note", each.result == null ? "No result was recorded." : "No output."),
    );
  }

  function file(each) {
    const counts = each.diff && [h("span.plus", `+${each.added}`), h("span.minus", `−${each.removed}`)];
    const label = [h("code", each.path), h("span.note", each.change), counts];
    if (!each.diff) return fold(label, true, h("p.note", each.note));
    const lines = each.diff.split("\n");
    const kind = (line) => ({ "+": "ins", "-": "del", " ": "span" })[line[0]] ?? "span.note";
    const diff = h(
      "pre.diff",
      lines.map((line) => h(kind(line), line)),
    );
    return fold(label, lines.length <= 3 * OPEN_LINES, diff);
  }

  function failure({ request, error, message, waited }) {
    const then = waited > 0 && h("span.note", ` Tried again after ${duration(waited)}.`);
    return h("p.failed", h("b", `Model request ${request} failed: `, error, ". "), message, then);
  }

  return h(
    "div.body",
    step.findings.map((finding) => h("p.failed", withCodeSpans(finding.message))),
    step.failures?.map(failure),
    step.reasoning && fold("reasoning", false, h("p.prose.reasoning", trimLines(step.reasoning))),
    step.text?.trim() && h("p.prose", trimLines(step.text)),
    step.calls?.map(call),
    step.processes.map((process) => h("p.argument", h("span.note", "process"), h("code", pidAndLog(process)))),
    step.observation?.trim() && h("div.call", output("observation", step.observation)),
    step.files && h("div.call", step.files.map(file)),
    step.moreFiles && h("p.note", `${plural(step.moreFiles, "more file")} left out of this page.`),
    step.position && h("p.note.position", step.position),
    step.commands?.map((command) => h("p.argument", h("span.note", "$"), h("code", command))),
  );
}
