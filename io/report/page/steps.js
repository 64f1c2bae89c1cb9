// The table of steps, which folds repeats while it is in order and not filtered.

class StepTable {
  #body = byId("steps").querySelector("tbody");
  #mark = marker("selected");
  #unfolded = new Set();
  #matches = null;
  #rows;
  #columns = [
    { heading: "Step", key: (step) => step.id },
    { heading: "Ops", key: (step) => -step.ops.length },
    isMeasured && { heading: "Measured", value: secondsOf, text: secondsText },
    { heading: "Estimate", value: (step) => step.estimated_seconds, text: secondsText },
    !isMeasured && { heading: "Moved", value: bytesOf, text: bytesText },
  ].filter(Boolean);
  #order = this.#columns[0];

  constructor(select) {
    this.#rows = plan.steps.map((step) =>
      set(this.#rowOf(step), {
        id: `row-${step.id}`,
        tabIndex: 0,
        onclick: () => select(step.id),
        onkeydown: (event) => event.key === "Enter" && select(step.id),
      }),
    );
    const markSorted = marker("sorted");
    const headings = this.#columns.map((column) => {
      const cell = make(column.value ? "th.number" : "th", column.heading);
      cell.onclick = () => {
        this.#order = column;
        markSorted(cell);
        this.#show();
      };
      return cell;
    });
    markSorted(headings[0]);
    fill(byId("steps").querySelector("thead"), make("tr", headings));
    this.#show();
  }

  filter(steps) {
    this.#matches = steps;
    this.#show();
  }

  select(step) {
    const row = this.#rows[step.id];
    if (!row.isConnected && step.drawnAs !== step.id) {
      this.#unfolded.add(step.repeat);
      this.#show();
    }
    this.#mark(row);
    if (row.isConnected) row.scrollIntoView({ block: "nearest" });
  }

  #rowOf(step) {
    const name = step.ops.findLast((op) => op.name)?.name;
    return make(
      `tr.${step.kind}${step.repeat ? ".repeated" : ""}`,
      make("td", make("span.swatch"), step.id),
      make("td.ops", make("div", opTypesOf(step)), make("div.name", name)),
      this.#columns.map(({ value, text }) => value && make("td.number", text(value(step)))),
    );
  }

  #headingOf(repeat) {
    const end = repeat.first + repeat.period * repeat.count;
    const seconds = sum(plan.steps.slice(repeat.first, end).map(secondsOf));
    const arrow = this.#unfolded.has(repeat) ? "\u25be" : "\u25b8";
    const cell = make("td", make("b", `${arrow} ${repeat.count} times`),
                      `: steps ${repeat.first} to ${end - 1}, ${secondsText(seconds)} in all`);
    const toggle = () => {
      if (!this.#unfolded.delete(repeat)) this.#unfolded.add(repeat);
      this.#show();
    };
    return set(make("tr.heading.repeated", set(cell, { colSpan: this.#columns.length })), {
      onclick: toggle,
    });
  }

  #show() {
    const key = this.#order.key ?? ((step) => -this.#order.value(step));
    const steps = [...(this.#matches ?? plan.steps)].sort((a, b) => key(a) - key(b));
    const folds = !this.#matches && this.#order === this.#columns[0];
    fill(this.#body, steps.map(({ id, repeat, drawnAs }) => [
      folds && id === repeat?.first && this.#headingOf(repeat),
      (!folds || drawnAs === id || this.#unfolded.has(repeat)) && this.#rows[id],
    ]));
  }
}
