// The console and RTT: following, searching, pausing and typing. Only the rows in view are elements.

import { Tabs, arrange, fill, make, onPress, part } from "./dom.js";
import { Lines } from "./lines.js";

/** @import { Act } from "./board.js" */
/** @import { Board, Heard } from "./daemon.js" */
/** @import { Line } from "./lines.js" */

/** As in page.css. */
const ROW_PIXELS = 18;
const SPARE_ROWS = 20;
const ENDING_BYTES = new Map([
  ["none", 0],
  ["crlf", 2],
]);

export class Terminal {
  #root;
  #screen;
  #search;
  #tabs;
  /** @type {Board | undefined} */
  #board;
  /**
   * By RTT channel, or null for the console.
   * @type {Map<number | null, Lines>}
   */
  #sources = new Map();
  /** @type {number | null} */
  #channel = null;
  /**
   * The lines as they were when the view was paused.
   * @type {{all: Line[], dropped: number} | undefined}
   */
  #frozen;
  /**
   * Those that pass the search. It is worked out again after any change.
   * @type {Line[] | undefined}
   */
  #shown;
  /** @type {RegExp | undefined} */
  #pattern;
  /** @type {Map<Line, HTMLElement>} */
  #rows = new Map();
  #droppedWhenDrawn = 0;
  #isFollowing = true;
  #isDrawPending = false;
  #sending = Promise.resolve();

  /**
   * @param {HTMLElement} root
   * @param {Act} act
   */
  constructor(root, act) {
    this.#root = root;
    this.#screen = part(root, "screen");
    this.#search = part(root, "search", HTMLInputElement);
    this.#tabs = new Tabs(part(root, "sources"));
    this.#linesOf(null);
    this.#linesOf(0);

    this.#screen.addEventListener("scroll", () => {
      const { scrollTop, scrollHeight, clientHeight } = this.#screen;
      if (clientHeight > 0) this.#isFollowing = scrollHeight - scrollTop - clientHeight < ROW_PIXELS;
      this.#drawSoon();
    });
    new ResizeObserver(() => this.#drawSoon()).observe(this.#screen);
    this.#search.addEventListener("input", () => {
      const literal = this.#search.value.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
      this.#pattern = literal ? new RegExp(`(${literal})`, "i") : undefined;
      this.#restart();
    });
    part(root, "freeze").addEventListener("click", () => this.#freeze(!this.#frozen));
    onPress(part(root, "open"), () =>
      act(this.#channel === null ? "listen" : "read_rtt", {}, (result) => result.status !== "failed"),
    );
    part(root, "send").addEventListener("click", () => this.#send(act));
    part(root, "text").addEventListener("keydown", (event) => {
      if (event.key === "Enter" && !event.isComposing) this.#send(act);
    });
  }

  focusSearch() {
    this.#search.focus();
  }

  /** @param {Board} board */
  update(board) {
    this.#board = board;
    this.#drawSoon();
  }

  /** @param {Heard} heard */
  add({ channel, follows_gap, pieces }) {
    const lines = this.#linesOf(channel);
    if (follows_gap) lines.add({ mark: "earlier text was not kept" });
    for (const piece of pieces) lines.add(piece);
    if (channel === this.#channel && !this.#frozen) this.#shown = undefined;
    this.#drawSoon();
  }

  /** @param {number | null} channel */
  #linesOf(channel) {
    const known = this.#sources.get(channel);
    if (known) return known;
    const lines = new Lines();
    this.#sources.set(channel, lines);
    const label = channel === null ? "Console" : channel === 0 ? "RTT" : `RTT ${channel}`;
    this.#tabs.add(label, part(this.#root, "wire"), () => {
      if (this.#channel === channel) return;
      this.#channel = channel;
      this.#freeze(false);
    });
    return lines;
  }

  /** @param {boolean} isOn */
  #freeze(isOn) {
    const { all, dropped } = this.#linesOf(this.#channel);
    this.#frozen = isOn ? { all: all.slice(), dropped } : undefined;
    fill(part(this.#root, "freeze"), isOn ? "Resume view" : "Pause view");
    if (isOn) this.#shown = undefined;
    else this.#restart();
    this.#drawSoon();
  }

  /** Shows other lines, from their end. */
  #restart() {
    this.#shown = undefined;
    this.#rows.clear();
    this.#isFollowing = true;
    this.#draw();
  }

  /** @param {Act} act */
  #send(act) {
    const input = part(this.#root, "text", HTMLInputElement);
    const line_ending = part(this.#root, "ending", HTMLSelectElement).value;
    const details = { text: input.value, line_ending, channel: this.#channel };
    const length = new TextEncoder().encode(input.value).length + (ENDING_BYTES.get(line_ending) ?? 1);
    input.value = "";
    this.#isFollowing = true;
    // One at a time, to keep their order. Many commands have no reply, so only a failure to send is news.
    this.#sending = this.#sending.then(() => act("type", details, (result) => (result.sent_bytes ?? -1) >= length));
  }

  #drawSoon() {
    if (this.#isDrawPending) return;
    this.#isDrawPending = true;
    requestAnimationFrame(() => {
      this.#isDrawPending = false;
      this.#draw();
    });
  }

  #draw() {
    const [screen, pattern, live] = [this.#screen, this.#pattern, this.#linesOf(this.#channel)];
    const { all, dropped } = this.#frozen ?? live;
    const shown = (this.#shown ??= pattern ? all.filter((line) => pattern.test(line.text)) : all);
    this.#drawNotice();

    const count = (/** @type {number} */ number) => number.toLocaleString("en");
    const waiting = live.all.length + live.dropped - all.length - dropped;
    const words = [
      `${pattern ? `${count(shown.length)} of ` : ""}${count(all.length)} line${all.length === 1 ? "" : "s"}`,
      ...(dropped > 0 ? [`${count(dropped)} dropped`] : []),
      ...(this.#frozen ? [`${count(waiting)} new`] : []),
    ];
    fill(part(this.#root, "count"), words.join(", "));

    const top = screen.scrollTop - (pattern ? 0 : (dropped - this.#droppedWhenDrawn) * ROW_PIXELS);
    this.#droppedWhenDrawn = dropped;
    part(screen, "spacer").style.height = `${shown.length * ROW_PIXELS}px`;
    if (this.#isFollowing) screen.scrollTop = shown.length * ROW_PIXELS;
    else if (top !== screen.scrollTop) screen.scrollTop = top;

    const first = Math.max(0, Math.floor(Math.min(screen.scrollTop / ROW_PIXELS, shown.length)) - SPARE_ROWS);
    const inView = shown.slice(first, first + Math.ceil(screen.clientHeight / ROW_PIXELS) + 2 * SPARE_ROWS);
    this.#rows = new Map(inView.map((line) => [line, this.#rows.get(line) ?? row(line, pattern)]));
    part(screen, "rows").style.top = `${first * ROW_PIXELS}px`;
    arrange(part(screen, "rows"), [...this.#rows.values()]);
  }

  /** Says why no text is coming, and offers to get it. */
  #drawNotice() {
    const [board, isConsole] = [this.#board, this.#channel === null];
    const isLive = isConsole ? board?.console : this.#channel !== 0 || board?.reads_rtt;
    part(this.#root, "closed").hidden = Boolean(isLive);
    fill(part(this.#root, "open"), isConsole ? "Open console" : "Read RTT");
    const ofConsole = board?.port
      ? `${board.port} is not open. Text shows again when the agent opens it.`
      : "No serial port is known for this board.";
    const ofRtt = "RTT shows while the agent reads it. What you read here, an agent outside the daemon does not get.";
    fill(part(this.#root, "closed-text"), isConsole ? ofConsole : ofRtt);
    const wire = isConsole ? [board?.port, board?.console].filter(Boolean).join(" at ") : "RTT";
    part(this.#root, "text", HTMLInputElement).placeholder = `Type at ${wire || "the board"}`;
  }
}

/**
 * @param {Line} line
 * @param {RegExp | undefined} pattern It has one group, so every second piece of a split is a match.
 */
function row({ text, isMark }, pattern) {
  const pieces = pattern ? text.split(pattern) : [text];
  return make("div", isMark ? "mark" : "", ...pieces.map((piece, at) => (at % 2 ? make("mark", "", piece) : piece)));
}
