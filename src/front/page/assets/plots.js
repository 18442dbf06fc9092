// The charts of one run of sampling or of measuring current: the latest, unless the person has chosen another.

import { capital, clock, fill, fromTemplate, make, part } from "./dom.js";
import { verdictChip } from "./timeline.js";

/** @import { Call, Chart } from "./daemon.js" */

const SVG = "http://www.w3.org/2000/svg";

export class Plots {
  #root;
  #choice;
  /**
   * The newest first.
   * @type {Call[]}
   */
  #runs = [];
  /** @type {Call | undefined} */
  #drawn;

  /** @param {HTMLElement} root */
  constructor(root) {
    root.append(fromTemplate("plots"));
    this.#root = root;
    this.#choice = part(root, "runs", HTMLSelectElement);
    this.#choice.addEventListener("change", () => this.#draw());
  }

  /** @param {Call[]} calls The oldest first. */
  update(calls) {
    const runs = calls.filter((call) => call.result.charts);
    if (runs.length === this.#runs.length && runs.at(-1) === this.#runs[0]) return;
    const chosen = this.#choice.selectedIndex > 0 ? this.#drawn : undefined;
    this.#runs = runs.toReversed();
    fill(this.#choice, ...this.#runs.map((call) => make("option", "", `${call.tool} at ${clock(call.began)}`)));
    this.#choice.selectedIndex = Math.max(0, chosen ? this.#runs.indexOf(chosen) : 0);
    this.#draw();
  }

  #draw() {
    const call = this.#runs[this.#choice.selectedIndex];
    if (call === this.#drawn) return;
    this.#drawn = call;
    part(this.#root, "no-plots").hidden = Boolean(call);
    part(this.#root, "run-head").hidden = !call;
    const doubt = call && call.result.status !== "verified" && ` ${capital(call.result.reason)}`;
    fill(part(this.#root, "run-verdict"), call && verdictChip(call), doubt);
    fill(part(this.#root, "charts"), ...(call?.result.charts ?? []).map(figure));
  }
}

/** @param {Chart} chart */
function figure({ name, note, seconds, range, ticks, lines }) {
  const x = (/** @type {number} */ time) => (seconds > 0 ? (100 * time) / seconds : 50);
  const y = (/** @type {number} */ position) => (100 * (range.end - position)) / (range.end - range.start);
  const times = timeTicks(seconds);
  const labelled = ticks.filter(([, text]) => text);

  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("viewBox", "0 0 100 100");
  svg.setAttribute("preserveAspectRatio", "none");
  svg.role = "img";
  svg.ariaLabel = `${name} over ${seconds} seconds`;
  const grid = [...labelled.map(([at]) => `M0 ${y(at)}H100`), ...times.map((time) => `M${x(time)} 0V100`)];
  // The stroke of no length makes a dot of a lone sample.
  const trace = lines.map((line) => `M${line.map(([time, at]) => `${x(time)} ${y(at)}`).join("L")}h0`);
  for (const [kind, commands] of Object.entries({ grid, trace })) {
    const path = svg.appendChild(document.createElementNS(SVG, "path"));
    path.setAttribute("class", kind);
    path.setAttribute("d", commands.join(""));
  }

  /** @type {(text: string, side: "top" | "left", percent: number) => HTMLElement} */
  const label = (text, side, percent) => {
    const span = make("span", "", text);
    span.style[side] = `${percent}%`;
    return span;
  };
  const values = make("div", "values", ...labelled.map(([at, text]) => label(text, "top", y(at))));
  values.style.width = `${Math.max(7, ...labelled.map(([, text]) => text.length))}ch`;
  return make(
    "figure",
    "chart",
    make("figcaption", "", make("code", "", name), " ", make("span", "muted", note)),
    values,
    svg,
    make("div", "times", ...times.map((time) => label(`${time} s`, "left", x(time)))),
  );
}

/**
 * Round times, up to seven of them.
 * @param {number} seconds
 */
function timeTicks(seconds) {
  if (seconds <= 0) return [0];
  const decade = 10 ** Math.floor(Math.log10(seconds / 6));
  const step = decade * ([1, 2, 5].find((factor) => seconds / (decade * factor) <= 6) ?? 10);
  return Array.from({ length: Math.floor(seconds / step + 1e-9) + 1 }, (_, at) => Number((at * step).toPrecision(6)));
}
