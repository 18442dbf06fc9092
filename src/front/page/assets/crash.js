// The latest crash that a call has seen, with its stack and the source around each frame.

import { ask, why } from "./daemon.js";
import { capital, clock, fileName, fill, make, part } from "./dom.js";
import { verdictChip } from "./timeline.js";

/** @import { Call, Place } from "./daemon.js" */

/** @typedef {{call: Call, kind: string, isOver: boolean}} Seen */

/** By a result's `condition` or `error_kind`. */
const KINDS = new Map([
  ["fault", "Crashed"],
  ["faulted", "Crashed"],
  ["lockup", "Crashed"],
  ["unhandled_interrupt", "Crashed"],
  ["dead_end", "In a dead end"],
  ["reset_loop", "Keeps resetting"],
  ["stuck", "Stuck"],
]);

/** @param {Call} call */
function kindOf({ result }) {
  const isInTrouble = result.trouble ?? (!result.condition && result.finding && result.places);
  const named = KINDS.get(result.condition ?? "") ?? KINDS.get(result.error_kind ?? "");
  return named ?? (isInTrouble ? "Crashed" : undefined);
}

/**
 * Of the calls that saw the same crash, the last with a stack is the one to show.
 * @param {Call[]} calls In the order in which they ended.
 */
export function latestCrash(calls) {
  /** @type {Seen | undefined} */
  let seen;
  for (const call of calls) {
    const { target_was_reset, condition, places } = call.result;
    if (seen && (target_was_reset || condition === "healthy")) seen.isOver = true;
    const kind = kindOf(call);
    if (kind && (!seen || seen.isOver || places || !seen.call.result.places)) seen = { call, kind, isOver: false };
  }
  return seen;
}

export class Crash {
  #root;
  /** @type {Seen | undefined} */
  #seen;
  /** Counts the requests for source, so that a late answer is not shown. */
  #asked = 0;

  /** @param {HTMLElement} root */
  constructor(root) {
    this.#root = root;
    this.#draw();
  }

  /** @param {Seen | undefined} seen */
  update(seen) {
    if (seen?.call === this.#seen?.call && seen?.isOver === this.#seen?.isOver) return;
    this.#seen = seen;
    this.#draw();
  }

  #draw() {
    const [cause, frames] = [part(this.#root, "cause"), part(this.#root, "frames")];
    this.#asked += 1;
    fill(part(this.#root, "source"));
    if (!this.#seen) {
      fill(frames);
      return fill(cause, make("p", "hint", "No call has seen a crash."));
    }
    const { call, isOver } = this.#seen;
    const { result } = call;
    const sentence = result.finding ?? result.trouble ?? result.reason;
    const isUnsure = result.status === "unverified";
    fill(
      cause,
      make("p", isOver ? "" : "cause", capital(sentence)),
      isUnsure && make("p", "", verdictChip(call), ` ${capital(result.reason)}`),
      result.location_in_doubt && make("p", "", `The place may be wrong: ${result.location_in_doubt}.`),
      result.advice && make("p", "", result.advice),
      make(
        "p",
        "muted",
        `Seen at ${clock(call.ended ?? call.began)} by ${call.tool}.`,
        isOver && " The board has been restarted or seen well since.",
        !isOver && !result.places && " That call did not read the stack.",
      ),
    );

    const places = result.places ?? [];
    const buttons = places.map((place, frame) => {
      const where = place.file ? `${fileName(place.file)}:${place.line ?? "?"}` : place.address;
      const button = make("button", "", make("code", "", place.function ?? "?"), " ", make("span", "muted", where));
      button.addEventListener("click", () => {
        for (const other of buttons) other.ariaPressed = String(other === button);
        void this.#showSource(call, frame, place);
      });
      return button;
    });
    fill(frames, ...buttons.map((button) => make("li", "", button)));
    (buttons[places.findIndex((place) => place.file)] ?? buttons[0])?.click();
  }

  /**
   * @param {Call} call
   * @param {number} frame
   * @param {Place} place
   */
  async #showSource(call, frame, place) {
    const asked = ++this.#asked;
    const shown = await ask("source", { call: call.id, frame }).then(
      (answer) => {
        const { first, lines, is_edited } = /** @type {{first: number, lines: string[], is_edited: boolean}} */ (
          answer
        );
        const rows = lines.map((text, at) =>
          make("div", first + at === place.line ? "here" : "", make("span", "number", String(first + at)), text),
        );
        const warning = is_edited && make("p", "banner warn", "This file has changed since the build.");
        return [make("p", "muted", place.file), warning, make("div", "code", ...rows)];
      },
      (/** @type {unknown} */ error) => [make("p", "hint", `No source: ${why(error)}`)],
    );
    if (asked === this.#asked) fill(part(this.#root, "source"), ...shown);
  }
}
