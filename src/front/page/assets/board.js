// One board: what it was last seen to do, the person's buttons, and its panes.

import { showBackups } from "./backups.js";
import { Crash, latestCrash } from "./crash.js";
import { act, why } from "./daemon.js";
import { Tabs, arrange, capital, clock, fill, fromTemplate, make, onPress, part } from "./dom.js";
import { Plots } from "./plots.js";
import { Terminal } from "./terminal.js";
import { Timeline } from "./timeline.js";

/** @import { Answer, Board, Call, News } from "./daemon.js" */

/**
 * Does something for the person, and tells them if it did not go well.
 * @callback Act
 * @param {string} action
 * @param {object} [details]
 * @param {(result: Answer) => boolean} [isFine] By default, only a verified result is.
 * @returns {Promise<void>}
 */

export class BoardView {
  #root = /** @type {HTMLElement} */ (fromTemplate("board").firstElementChild);
  #board;
  #tab;
  #timeline = new Timeline(part(this.#root, "timeline"));
  #plots = new Plots(part(this.#root, "plots"));
  #crash = new Crash(part(this.#root, "crash"));
  #crashTab;
  /** The call that made the latest backup. */
  #lastWrite = "";
  #facts = "";

  /**
   * @param {Board} board
   * @param {HTMLElement} parent
   * @param {Tabs} boardTabs
   */
  constructor(board, parent, boardTabs) {
    const root = this.#root;
    this.#board = board;
    parent.append(root);
    this.terminal = new Terminal(part(root, "terminal"), this.#act);
    this.#tab = boardTabs.add(board.serial, root);

    const more = new Tabs(part(root, "more-tabs"));
    more.add("Plots", part(root, "plots"));
    this.#crashTab = more.add("Crash", part(root, "crash"));
    more.add("Backups", part(root, "backups"), () => this.#listBackups());

    onPress(part(root, "pause"), () => this.#act(this.#board.is_paused ? "resume" : "pause", {}, () => true));
    onPress(part(root, "release"), () => this.#act("release"));
    onPress(part(root, "check"), () => this.#act("check"));
    onPress(part(root, "diagnose"), () => this.#act("diagnose"));
    part(root, "dismiss").addEventListener("click", () => this.#tell(""));
  }

  get isShown() {
    return !this.#root.hidden;
  }

  get isAttached() {
    return this.#board.is_attached;
  }

  show() {
    this.#tab.click();
  }

  /**
   * @param {Board} board
   * @param {Call[]} calls The oldest first.
   * @param {News} news
   */
  update(board, calls, news) {
    this.#board = board;
    const own = calls.filter((call) => call.probe === board.serial && call.ended && !call.result.dump_saved_at);
    own.sort((a, b) => (a.ended ?? 0) - (b.ended ?? 0));
    const crash = latestCrash(own);
    this.#timeline.update(calls, news);
    this.terminal.update(board);
    this.#plots.update(calls);
    this.#crash.update(crash);
    this.#crashTab.classList.toggle("flagged", crash?.isOver === false);

    const lastWrite = own.findLast((call) => call.result.backup)?.id ?? "";
    if (lastWrite !== this.#lastWrite) this.#listBackups();
    this.#lastWrite = lastWrite;

    const device = own.findLast((call) => call.result.device)?.result.device;
    const name = board.name ?? device ?? "Board";
    fill(part(this.#root, "name"), name);
    fill(this.#tab, `${name} · ${board.serial.slice(-4)}${board.is_paused ? " · paused" : ""}`);
    fill(part(this.#root, "pause"), board.is_paused ? "Resume agent" : "Pause agent");
    part(this.#root, "paused").hidden = !board.is_paused;

    const state = stateOf(board, own, crash?.isOver === false ? crash : undefined);
    const chip = part(this.#root, "state");
    fill(chip, state.words);
    chip.className = `chip ${state.tone}`;
    this.#showFacts([
      state.seenBy && `Seen at ${clock(state.seenBy.ended ?? 0)} by ${state.seenBy.tool}`,
      board.held_by && `Held by ${board.held_by}`,
      device !== name && device,
      own.findLast((call) => call.result.cpu)?.result.cpu,
      `Probe ${board.serial}`,
      (news.simulated || own.at(-1)?.result.simulated) && "Virtual board",
    ]);
  }

  /** @param {(string | false | null | undefined)[]} all */
  #showFacts(all) {
    const facts = all.flatMap((fact) => fact || []);
    if (facts.join() === this.#facts) return;
    this.#facts = facts.join();
    const spans = facts.map((fact) => make("span", "", fact));
    arrange(part(this.#root, "facts"), spans);
  }

  #listBackups() {
    const panel = part(this.#root, "backups");
    if (!panel.hidden) void showBackups(panel, this.#board.serial);
  }

  /** @type {Act} */
  #act = async (action, details, isFine = (result) => result.status === "verified") => {
    this.#tell("");
    try {
      const result = /** @type {Answer} */ (await act(this.#board.serial, action, details));
      const because = result.error ?? result.unverified_because;
      if (!isFine(result)) this.#tell(`${capital(result.status)}: ${because}. ${result.next_step ?? ""}`);
    } catch (error) {
      this.#tell(why(error));
    }
  };

  /** @param {string} text */
  #tell(text) {
    fill(part(this.#root, "notice-text"), text);
    part(this.#root, "notice").hidden = !text;
  }
}

/**
 * The page does not touch a board unasked, so this is what the latest call saw.
 * @param {Board} board
 * @param {Call[]} calls
 * @param {{call: Call, kind: string}} [crash]
 * @returns {{words: string, tone: string, seenBy?: Call}}
 */
function stateOf(board, calls, crash) {
  if (board.is_attached === false) return { words: "Not attached", tone: "" };
  if (crash) return { words: crash.kind, tone: "bad", seenBy: crash.call };
  if (board.is_at_stop) return { words: "Halted at a stop", tone: "warn" };
  const seenBy = calls.findLast(({ result }) => result.core ?? (result.target_was_reset || result.gdb_server_held));
  // What was seen during a hold ends with it.
  const state = seenBy?.result.gdb_server_held && !board.held_by ? undefined : seenBy?.result.core;
  if (!state) return { words: "State unknown", tone: "" };
  return { words: capital(state), tone: ["running", "sleeping"].includes(state) ? "good" : "warn", seenBy };
}
