// What all parts of the page share. Text only ever enters the page as text nodes.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const plan = data.plan;
const isMeasured = data.measured.length > 0;

// make("td.number", child, ...), where a child is a node, text, a list of those, or nothing.
function make(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  return fill(element, children);
}

function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child || child === 0) element.append(child);
  }
  return element;
}

function set(element, properties, style = {}) {
  Object.assign(element.style, style);
  return Object.assign(element, properties);
}

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const figure = (label, value) => make("div", make("dt", label), make("dd", value));
const legendKey = (kind, text) => make("span.key", make(`span.swatch.${kind}`), text);

function bytesText(count) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  let unit = 0;
  for (; count >= 1024 && unit + 1 < units.length; ++unit) count /= 1024;
  return `${Number(count.toPrecision(unit > 0 ? 3 : 4))} ${units[unit]}`;
}

function secondsText(seconds) {
  if (seconds === null) return "unknown";
  if (seconds < 1e-3) return `${(seconds * 1e6).toFixed(1)} \u00b5s`;
  return seconds < 1 ? `${(seconds * 1e3).toFixed(2)} ms` : `${seconds.toFixed(2)} s`;
}

const secondsOf = (step) => (isMeasured ? data.measured[step.id] : step.estimated_seconds);
const bytesOf = (step) => step.bytes_read + step.bytes_written;

function opTypesOf(step) {
  const counts = new Map();
  for (const op of step.ops) counts.set(op.type, (counts.get(op.type) ?? 0) + 1);
  const types = [...counts].map(([type, count]) => (count > 1 ? `${type} \u00d7${count}` : type));
  return types.join(", ") || step.schedule.join(", ");
}

// A step in a later round of a repeat is drawn as the one in the first round.
for (const step of plan.steps) {
  step.source ??= plan.steps[step.same_as].source;
  step.drawnAs = step.id;
}
for (const repeat of plan.repeats) {
  for (let i = 0; i < repeat.period * repeat.count; ++i) {
    Object.assign(plan.steps[repeat.first + i], {
      repeat,
      drawnAs: repeat.first + (i % repeat.period),
    });
  }
}

// Moves a class to one element, or to none.
function marker(className) {
  let marked;
  return (element) => {
    marked?.classList.remove(className);
    marked = element;
    marked?.classList.add(className);
  };
}
