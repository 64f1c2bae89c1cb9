// All that is known of one step.

const TOKENS =
  /(\/\/.*)|\b(for|if|else|return|const|auto|using|extern|void)\b|(?<![\w%])(\d[\w.]*)/g;

function sourceBlock(source) {
  const kinds = ["comment", "keyword", "literal"];
  // Splitting gives plain text, and then an entry for each group of the pattern.
  const pieces = source.split(TOKENS).map((piece, i) => {
    const kind = kinds[(i % (kinds.length + 1)) - 1];
    return piece && kind ? make(`span.${kind}`, piece) : piece;
  });
  return make("pre", pieces);
}

// Its contents are made when it is first opened.
function disclosure(details, summary, makeContents) {
  fill(details, make("summary", summary));
  details.addEventListener("toggle", () => details.append(makeContents()), { once: true });
  return details;
}

const typeText = (tensor) => `${tensor.dtype}[${tensor.dims.join(", ")}]`;

function showDetails(step, select) {
  const section = (heading, items) =>
    items.length > 0 && [make("h3", heading), make("ul", items.map((item) => make("li", item)))];
  const link = (id) => set(make("button", `step ${id}`), { onclick: () => select(id) });
  const opItem = (op) => [
    make("b", op.type), " ", make("span.name", op.name), " ", make("span.muted", op.place),
  ];
  const tensorItem = ({ tensor: id }) => {
    const tensor = plan.tensors[id];
    const position = step.parameters.indexOf(id);
    return [
      position >= 0 && make("b.name", `p${position} `),
      make("span.name", tensor.name),
      make("span.muted", ` ${typeText(tensor)}, ${tensor.kind}`),
    ];
  };
  const seconds = secondsOf(step);
  const rate = bytesOf(step) / seconds;
  const prelude = plan.preludes[step.prelude];
  const { repeat } = step;
  const round = repeat && Math.floor((step.id - repeat.first) / repeat.period) + 1;

  fill(
    byId("details"),
    make("h2", `Step ${step.id}`, make(`span.chip.${step.kind}`, step.kind),
         repeat && make("span.chip", `round ${round} of ${repeat.count}`)),
    make(
      "dl",
      isMeasured && figure("Measured", secondsText(seconds)),
      figure("Estimated", secondsText(step.estimated_seconds)),
      figure("Reads", bytesText(step.bytes_read)),
      figure("Writes", bytesText(step.bytes_written)),
      isMeasured && seconds > 0 && figure("Rate", `${(rate / 1e9).toFixed(1)} GB/s`),
    ),
    section("Ops", step.ops.map(opItem)),
    section("Schedule", [...step.schedule, step.engine, ...step.refusals].filter(Boolean)),
    section("Why it is not fused with", step.cuts.map(({ from, reason }) => [link(from), reason])),
    section("Reads", step.reads.map(tensorItem)),
    section("Writes", step.writes.map(tensorItem)),
    make("h3", step.kind === "library" ? "Operands" : "Source"),
    set(sourceBlock(step.source), { id: "source" }),
    prelude && disclosure(make("details"), "The definitions before it", () => sourceBlock(prelude)),
  ).scrollTop = 0;
}
