// Graphviz's drawing: pan, zoom, and clicks on steps.

class Drawing {
  static #MOST_SCALE = 6;
  static #READING_SCALE = 1.15;
  static #DRAG_PIXELS = 4;

  #svg = byId("canvas").querySelector("svg");
  #mark = marker("selected");
  #size; // Of the whole drawing, in its own units.
  #view; // The point at the top left corner, and pixels per unit.

  constructor(select) {
    if (!this.#svg) {
      const notice = make("p", `The graph is not drawn. ${data.why_no_drawing}.`);
      fill(byId("canvas"), set(notice, { id: "no-drawing" }));
      byId("zoom").hidden = true;
      return;
    }
    // Graphviz's tooltips are our internal ids.
    for (const title of this.#svg.querySelectorAll("title")) title.remove();
    const { width, height } = this.#svg.viewBox.baseVal;
    this.#size = { width, height };
    const box = this.#box;
    const scale = Math.min(Drawing.#READING_SCALE, Math.max(0.7, box.width / (width + 24)));
    this.#show({ x: (width - box.width / scale) / 2, y: -8, scale });
    this.#listen(select);
  }

  select(step, reveal) {
    const element = this.#svg?.getElementById(`step-${step.drawnAs}`);
    this.#mark(element);
    if (!element || !reveal) return;
    const shape = element.getBoundingClientRect();
    const box = this.#box;
    const { x, y, scale } = this.#view;
    const top = Math.min(shape.height, box.height - 40);
    const fitsAcross = shape.left >= box.left && shape.right <= box.right;
    const across = shape.left + shape.width / 2 - box.left - box.width / 2;
    const isLegible = scale >= 0.5;
    this.#show({
      x: x + (fitsAcross && isLegible ? 0 : across) / scale,
      y: y + (shape.top + top / 2 - box.top - box.height / 2) / scale,
      scale,
    });
    if (!isLegible) this.#zoom(1 / scale);
  }

  // Dims all but `steps`; or nothing, without them.
  highlight(steps) {
    const kept = new Set(steps?.map((step) => step.drawnAs));
    for (const element of this.#svg?.querySelectorAll('[id^="step-"]') ?? []) {
      element.classList.toggle("dimmed", Boolean(steps) && !kept.has(Drawing.#stepOf(element)));
    }
  }

  static #stepOf(element) {
    return Number(element.id.split("-")[1]);
  }

  get #box() {
    return byId("canvas").getBoundingClientRect();
  }

  get #fittingScale() {
    const box = this.#box;
    return Math.min(box.width / this.#size.width, box.height / this.#size.height, 2) * 0.96;
  }

  #show(view) {
    this.#view = view;
    const { width, height } = this.#box;
    const { x, y, scale } = view;
    this.#svg.setAttribute("viewBox", `${x} ${y} ${width / scale} ${height / scale}`);
  }

  // The point at these pixels stays where it is.
  #zoom(factor, left = this.#box.width / 2, top = this.#box.height / 2) {
    const { x, y, scale: old } = this.#view;
    const scale = Math.min(Math.max(old * factor, this.#fittingScale / 2), Drawing.#MOST_SCALE);
    this.#show({ x: x + left / old - left / scale, y: y + top / old - top / scale, scale });
  }

  #fit() {
    const box = this.#box;
    const scale = this.#fittingScale;
    const { width, height } = this.#size;
    this.#show({ x: (width - box.width / scale) / 2, y: (height - box.height / scale) / 2, scale });
  }

  #listen(select) {
    const svg = this.#svg;
    let press = null;
    svg.onpointerdown = (event) => {
      if (event.button !== 0) return;
      const step = event.target.closest('[id^="step-"]');
      press = { x: event.clientX, y: event.clientY, view: this.#view, step };
      svg.setPointerCapture(event.pointerId);
    };
    svg.onpointermove = (event) => {
      if (!press) return;
      const [right, down] = [event.clientX - press.x, event.clientY - press.y];
      if (Math.hypot(right, down) > Drawing.#DRAG_PIXELS) press.step = null;
      const { x, y, scale } = press.view;
      if (!press.step) this.#show({ x: x - right / scale, y: y - down / scale, scale });
    };
    svg.onpointerup = () => {
      if (press?.step) select(Drawing.#stepOf(press.step), { reveal: false });
      press = null;
    };
    svg.onpointercancel = () => (press = null);
    const onWheel = (event) => {
      event.preventDefault();
      const box = this.#box;
      this.#zoom(Math.exp(-event.deltaY / 500), event.clientX - box.left, event.clientY - box.top);
    };
    svg.addEventListener("wheel", onWheel, { passive: false });
    byId("zoom-in").onclick = () => this.#zoom(1.4);
    byId("zoom-out").onclick = () => this.#zoom(1 / 1.4);
    byId("zoom-fit").onclick = () => this.#fit();
    new ResizeObserver(() => this.#show(this.#view)).observe(byId("canvas"));
  }
}
