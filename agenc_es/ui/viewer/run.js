// The view of one run: what went wrong first, then where the tokens and the time went, then every step.

function findingCard(finding, run) {
  return h(
    finding.primary ? "article.card.finding.primary" : "article.card.finding",
    h(
      "header",
      h("code.kind", finding.kind),
      finding.primary && badge("primary", "solid"),
      badge(`side: ${finding.side}`),
      finding.at != null && h("a", { href: link(run, finding.at) }, `Step ${finding.at} →`),
      finding.request != null && badge(`request ${finding.request}`),
    ),
    h("p.prose", withCodeSpans(finding.message)),
    finding.evidence && pre(finding.evidence),
    nextStep(finding.next),
  );
}

function runHeading(summary) {
  const { usage } = summary;
  const began = new Date((summary.started ?? NaN) * 1000).toJSON()?.slice(0, 16).replace("T", " ");
  return [
    h("h1", summary.name, badge(summary.outcome, summary.tone)),
    h("p.about", [summary.task, summary.agent, summary.model, began && `${began} UTC`].filter(Boolean).join(" · ")),
    figures([
      ["Steps", count(summary.steps)],
      ["Tool calls", count(summary.calls)],
      ["Time", summary.seconds == null ? null : duration(summary.seconds)],
      ["Tokens in", usage.input ? compact(usage.input) : null],
      ["Cached", usage.input ? percent(usage.cached, usage.input) : null],
      ["Tokens out", usage.output ? compact(usage.output) : null],
      ["Cost", dollars(summary.cost, summary.costEstimated)],
    ]),
  ];
}

/** The other trials of the same task. */
function siblings(trials, run) {
  const { task } = trials.find((trial) => trial.run === run) ?? {};
  const same = task ? trials.filter((trial) => trial.task === task) : [];
  const all = h("a", { href: jobLink({ task }) }, `${passes(same)} trials of this task passed`);
  return same.length > 1 && h("p.siblings", all, trialSquares(same, run));
}

/** Long texts from around the run, folded. Each is [name, element]. */
function attachments({ error, verifier, warnings }) {
  const texts = [
    error && ["Exception", `Exception: ${error.type}`, `${error.message}\n\n${error.traceback}`],
    verifier && ["Verifier output", "Verifier output", verifier],
    warnings.length > 0 && ["Warnings", `${plural(warnings.length, "warning")} from reading it`, warnings.join("\n")],
  ];
  return texts.filter(Boolean).map(([name, label, text]) => [name, fold(label, false, pre(text))]);
}

function runView(index, trials, run) {
  const [summary, detail] = [index.runs[run], read(`run-${run}`)];
  const { findings, requests, processes } = detail;
  const phases = detail.phases.filter(([, start]) => start != null);
  const subagents = index.runs.flatMap((each, at) =>
    each.parent === run ? h("a", { href: link(at) }, each.name) : [],
  );
  const cards = h(
    "div",
    findings.map((finding) => findingCard(finding, run)),
  );
  const [folds, bars] = [attachments(detail), processBars(processes, detail.updated, run)];
  const steps = timeline(detail, summary.started, run, [["Findings", cards], ...folds, ["Processes", bars]]);
  const element = h(
    "div",
    runHeading(summary),
    siblings(trials, run),
    steps.tools,
    summary.parent == null && section("Findings", findings.length ? cards : h("p.card.note", "None.")),
    folds.length > 0 && h("div.card.attachments", ...folds.map(([, each]) => each)),
    h(
      "div.panels",
      requests.length > 0 && section("Context and cost per request", chart(requests, detail.window, run)),
      processes.length > 0 && section(`Processes · ${count(processes.length)}`, bars),
      phases.length > 0 && section("Phases", phaseBars(phases)),
    ),
    subagents.length > 0 && section("Subagents", h("div.card.links", subagents)),
    steps.element,
  );
  return { ...steps, element, title: summary.name };
}
