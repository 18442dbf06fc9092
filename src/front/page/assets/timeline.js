// The calls, newest first, each with its verdict, its evidence and what it did to the board.

import { arrange, capital, clock, fileName, fill, fromTemplate, make, part } from "./dom.js";

/** @import { Call, News } from "./daemon.js" */

const TONES = { verified: "good", unverified: "warn", failed: "bad" };

export class Timeline {
  #root;
  #onlyChanges;
  /** @type {Call[]} */
  #calls = [];
  /** @type {Map<string, {call: Call, row: HTMLElement}>} */
  #rows = new Map();

  /** @param {HTMLElement} root */
  constructor(root) {
    root.append(fromTemplate("timeline"));
    this.#root = root;
    this.#onlyChanges = part(root, "only-changes", HTMLInputElement);
    this.#onlyChanges.addEventListener("change", () => this.#draw());
  }

  /**
   * @param {Call[]} calls The oldest first.
   * @param {News} news
   */
  update(calls, news) {
    part(this.#root, "none").hidden = calls.some((call) => !call.is_from_page);
    fill(part(this.#root, "folder"), news.state_folder);
    this.#calls = calls;
    this.#draw();
  }

  #draw() {
    const shown = this.#calls.filter((call) => !this.#onlyChanges.checked || effects(call).length > 0);
    const rows = shown.toReversed().map((call) => {
      const known = this.#rows.get(call.id);
      const row = known?.row ?? make("li", "", make("details", "", make("summary", ""), make("dl", "")));
      if (known?.call !== call) describe(row, call);
      return { call, row };
    });
    this.#rows = new Map(rows.map((entry) => [entry.call.id, entry]));
    const items = rows.map(({ row }) => row);
    arrange(part(this.#root, "list"), items);
  }
}

/** @param {Call} call */
export function verdictChip({ result: { status }, is_lost }) {
  if (status) return make("span", `chip ${TONES[status]}`, status);
  return is_lost ? make("span", "chip warn", "no result") : make("span", "chip busy", "running");
}

/**
 * Every halt, reset and write, and each that cannot be ruled out.
 * @param {Call} call
 */
function effects({ result, is_lost }) {
  /** @type {(seen: boolean | null | undefined, what: string) => string[]} */
  const said = (seen, what) => (seen ? [what] : seen === null ? [`may have ${what}`] : []);
  return [
    ...(is_lost ? ["effects unknown"] : []),
    ...said(result.target_was_reset, "reset"),
    ...said(result.halted_during_call, "halted"),
    ...(result.target_changes ?? []),
  ];
}

/**
 * @param {HTMLElement} row
 * @param {Call} call
 */
function describe(row, call) {
  const { result, ended, began } = call;
  const brief = call.arguments
    .filter(([name]) => name !== "probe_serial")
    .map(([name, value]) => (name.endsWith("_path") ? fileName(value) : `${name}=${value}`));
  const evidence = call.is_lost ? "Its process ended before the call did." : capital(result.reason);
  const done = effects(call).map((effect) => make("span", "effect", effect));
  fill(
    row.querySelector("summary") ?? row,
    make(
      "span",
      "call-head",
      make("code", "tool", call.tool),
      call.is_from_page && make("span", "muted", "by you"),
      make("span", "arguments", brief.join(" ")),
      verdictChip(call),
      make("time", "muted", clock(began)),
    ),
    result.finding && make("span", "evidence finding", result.finding),
    evidence && make("span", "evidence", evidence),
    done.length > 0 && make("span", "effects", ...done),
  );

  const details = [
    ["Next step", result.next_step],
    ["Also found", result.findings?.slice(1).join("\n")],
    ["Backup", result.backup],
    ["Saved to", result.saved_to],
    ["Arguments", call.arguments.map(([name, value]) => `${name} = ${value}`).join("\n")],
    ["Asked by", call.caller],
    ["Took", ended === null ? "" : `${((ended - began) / 1000).toFixed(2)} s`],
  ];
  const terms = details.flatMap(([term, text]) => (text ? [make("dt", "", term), make("dd", "", text)] : []));
  fill(row.querySelector("dl") ?? row, ...terms);
}
