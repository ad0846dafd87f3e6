// Context size, cache hits and cost, with a column for each model request. A series is one path, however many there are.

function chart(requests, capacity, run) {
  const gap = requests.length > 90 ? 0 : 0.12;
  const width = Math.max(requests.length, 8);
  const place = (at) => `${(100 * at) / width}%`;

  function plot(name, top, label, series) {
    const columns = (of) =>
      requests.map((x, at) => `M${at + gap} 100v${(-100 * (of(x) ?? 0)) / top}h${1 - 2 * gap}V100z`);
    const paths = Object.entries(series).map(([key, of]) => h(`path.${key}`, { d: columns(of).join("") }));
    const drawing = h(
      "svg",
      { viewBox: `0 0 ${width} 100`, preserveAspectRatio: "none", "aria-hidden": "true" },
      paths,
    );
    return h(`div.plot.${name}`, h("span.scale", label), drawing);
  }

  function describe(request) {
    const cached = request.input > 0 && ` (${percent(request.cached, request.input)} cached)`;
    const tokens = cached && `${count(request.input)} in${cached} · ${count(request.output)} out`;
    const what = request.error ? `model request failed: ${request.error}` : request.summary && "compaction";
    const place = `Step ${request.step}${request.number ? `, request ${request.number}` : ""}`;
    return [place, what, tokens, request.cost > 0 && dollars(request.cost)]
      .filter(Boolean)
      .join(" · ");
  }

  let current = 0;
  function point(at) {
    current = Math.max(0, Math.min(requests.length - 1, at));
    Object.assign(cursor.style, { left: place(current), width: place(1) });
    readout.textContent = describe(requests[current]);
    area.setAttribute("aria-valuenow", current + 1);
    area.setAttribute("aria-valuetext", readout.textContent);
  }

  function follow(event) {
    const box = area.getBoundingClientRect();
    const { at } = event.target.dataset; // a marker is wider than its column
    point(at ? Number(at) : Math.floor(((event.clientX - box.left) / box.width) * width));
  }

  function onkeydown(event) {
    const to = { ArrowLeft: current - 1, ArrowRight: current + 1, Home: 0, End: Infinity, Enter: current }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    point(to);
    if (event.key === "Enter") go(link(run, requests[current].step));
  }

  function onclick(event) {
    follow(event);
    go(link(run, requests[current].step));
  }

  const [tokens, cost] = [maxOf(requests, (x) => x.input), maxOf(requests, (x) => x.cost)];
  const kinds = requests.map((x) => (x.error ? "retry" : x.summary && "compaction"));
  const cursor = h("div.cursor");
  const readout = h("p.readout", `${plural(requests.length, "model request")}. Point at one for its figures.`);
  const slider = { role: "slider", tabindex: 0, "aria-label": "Model request", "aria-valuemin": 1, "aria-valuenow": 1 };
  const peak = `${compact(tokens)} tokens${capacity ? ` of ${compact(capacity)}` : ""}`;
  const area = h(
    "div.chart",
    {
      ...slider,
      "aria-valuemax": requests.length,
      onpointermove: follow,
      onfocus: () => point(current),
      onkeydown,
      onclick,
    },
    plot("context", tokens || 1, tokens ? peak : "No token counts", { fresh: (x) => x.input, cached: (x) => x.cached }),
    cost > 0 && plot("spent", cost, dollars(cost), { cost: (x) => x.cost }),
    kinds.map((kind, at) => kind && h(`div.mark.${kind}`, { "data-at": at, style: { left: place(at + 0.5) } })),
    cursor,
  );
  const legend = [
    ["fresh", "not cached"],
    ["cached", "cached"],
    cost > 0 && ["cost", "cost"],
    kinds.includes("compaction") && ["compaction", "compaction"],
    kinds.includes("retry") && ["retry", "failed model request"],
  ];
  return h(
    "div.card.calls",
    h(
      "ul.legend",
      legend.map((entry) => entry && h(`li.${entry[0]}`, entry[1])),
    ),
    area,
    readout,
  );
}
