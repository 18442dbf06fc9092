// The lines of one console or RTT channel, in bounded memory.

/** @import { Piece } from "./daemon.js" */

/** @typedef {{readonly text: string, readonly isMark: boolean}} Line */

const LINES_KEPT = 200_000;
const CHARS_KEPT = 32 << 20;
/** A longer line goes on in the next row. */
const LINE_CHARS = 1000;

export class Lines {
  /** @type {Line[]} */
  all = [];
  /** How many have been dropped from the front. */
  dropped = 0;
  #chars = 0;
  /** The last line has not ended. */
  #isOpen = false;
  /** A carriage return ended the last line, so a line feed does not end another. */
  #hasReturned = false;

  /** @param {Piece} piece */
  add(piece) {
    if ("mark" in piece) {
      const last = this.all.at(-1);
      if (last?.isMark && last.text === piece.mark) return;
      this.all.push({ text: piece.mark, isMark: true });
      this.#chars += piece.mark.length;
      this.#isOpen = false;
    } else {
      for (const [token] of piece.text.matchAll(/[\r\n]|[^\r\n]+/g)) this.#take(token);
    }
    if (this.all.length > LINES_KEPT || this.#chars > CHARS_KEPT) this.#dropOldest();
  }

  /** @param {string} token */
  #take(token) {
    if (token === "\r") {
      // Nothing may go back over a line, or a device could hide what it has said.
      this.#hasReturned ||= this.#isOpen;
      this.#isOpen = false;
      return;
    }
    if (token !== "\n") {
      const text = ((this.#isOpen && this.all.pop()?.text) || "") + token;
      for (let at = 0; at < text.length; at += LINE_CHARS) {
        this.all.push({ text: text.slice(at, at + LINE_CHARS), isMark: false });
      }
      this.#chars += token.length;
    } else if (!this.#isOpen && !this.#hasReturned) {
      this.all.push({ text: "", isMark: false });
    }
    this.#isOpen = token !== "\n";
    this.#hasReturned = false;
  }

  /** A tenth more than it must, so that this is seldom needed. */
  #dropOldest() {
    const count = Math.max(this.all.length - LINES_KEPT, 0) + Math.floor(Math.min(this.all.length, LINES_KEPT) / 10);
    for (const line of this.all.splice(0, count)) this.#chars -= line.text.length;
    this.dropped += count;
  }
}
