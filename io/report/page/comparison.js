// Plans side by side: a bar for each median, with its spread as a whisker.

function showComparison(plans) {
  const hasGraphs = plans.some((compared) => compared.without_graph);
  const headings = [...new Set(plans.flatMap(({ columns }) => columns.map(([name]) => name)))];
  const latencies = plans.flatMap((row) => [row.latency, row.without_graph]).filter(Boolean);
  const longest = Math.max(...latencies.map(({ median, high }) => Math.max(median, high)));
  const percent = (seconds) => `${(100 * seconds) / longest}%`;

  const bar = (latency, kind) => {
    if (!latency) return null;
    const { median, low, high } = latency;
    const hasSpread = high > 0;
    return make(
      `div.track.${kind}`,
      set(make("div.fill"), {}, { width: percent(median) }),
      hasSpread && set(make("div.whisker"), {}, { left: percent(low), width: percent(high - low) }),
      set(
        make("div.value", secondsText(median),
             hasSpread && make("span.muted", ` (${secondsText(low)} to ${secondsText(high)})`)),
        {},
        { left: percent(Math.max(median, high)) },
      ),
    );
  };
  const row = ({ label, latency, without_graph, columns }) =>
    make(
      "tr",
      make("td", label),
      make("td.chart", bar(latency, "plain"), bar(without_graph, "without-graph")),
      headings.map((heading) => make("td.number", new Map(columns).get(heading))),
    );
  const legend = [legendKey("plain", "as a CUDA Graph"), legendKey("without-graph", "without")];
  const head = make("tr", make("th", "Plan"), make("th", "Median latency and spread"),
                    headings.map((heading) => make("th.number", heading)));
  fill(
    byId("comparison"),
    make("div.bar", make("h2", "Comparison"), hasGraphs && make("div", legend)),
    make("table", make("thead", head), make("tbody", plans.map(row))),
  ).hidden = false;
}
