// Talking to the daemon, and the shapes of what it says.

/**
 * @typedef {object} Board
 * @property {string} serial
 * @property {string | null} name
 * @property {boolean | null} is_attached
 * @property {boolean} is_paused
 * @property {string | null} port
 * @property {string | null} console Its speed and framing, while it is open.
 * @property {string | null} held_by
 * @property {boolean} is_at_stop
 * @property {boolean} reads_rtt
 */

/**
 * @typedef {object} Chart
 * @property {string} name
 * @property {string} note
 * @property {number} seconds
 * @property {{start: number, end: number}} range
 * @property {[number, string][]} ticks
 * @property {[number, number][][]} lines
 */

/** @typedef {{address: string, function?: string, file?: string, line?: number}} Place */

/**
 * The part of a result that is recorded, as src/tools/activity.rs has it.
 * @typedef {object} Result
 * @property {"verified" | "unverified" | "failed"} [status]
 * @property {string} [reason]
 * @property {string} [error_kind]
 * @property {string} [next_step]
 * @property {boolean | null} [target_was_reset]
 * @property {boolean | null} [halted_during_call]
 * @property {string[]} [target_changes]
 * @property {boolean} [gdb_server_held]
 * @property {boolean} [simulated]
 * @property {string} [backup]
 * @property {string} [saved_to]
 * @property {string} [dump_saved_at]
 * @property {string} [device]
 * @property {string} [cpu]
 * @property {string} [core]
 * @property {string} [trouble]
 * @property {string} [condition]
 * @property {string[]} [findings]
 * @property {string} [finding]
 * @property {string} [advice]
 * @property {string} [location_in_doubt]
 * @property {Place[]} [places]
 * @property {Chart[]} [charts]
 */

/**
 * The result of one of the page's own calls.
 * @typedef {object} Answer
 * @property {string} [status]
 * @property {string} [error]
 * @property {string} [unverified_because]
 * @property {string} [next_step]
 * @property {number} [sent_bytes]
 */

/**
 * @typedef {object} Call
 * @property {string} id
 * @property {string} caller
 * @property {boolean} is_from_page
 * @property {string} tool
 * @property {[string, string][]} arguments
 * @property {string | null} probe
 * @property {number} began
 * @property {number | null} ended
 * @property {boolean} is_lost
 * @property {Result} result
 */

/** @typedef {{text: string} | {mark: string}} Piece */
/** @typedef {{probe: string, channel: number | null, follows_gap: boolean, pieces: Piece[]}} Heard */

/**
 * @typedef {object} News
 * @property {number} last
 * @property {Board[]} boards
 * @property {string | null} list_trouble
 * @property {Call[]} calls
 * @property {Heard[]} texts
 * @property {string | null} state_folder
 * @property {boolean} simulated
 */

/** An answer that says no, as against no answer. */
export class Refusal extends Error {
  /**
   * @param {string} message
   * @param {number} status
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

// A cookie would go to every port of this host. A key is kept for one tab, under the sites that frame the page, so a
// site that frames it later finds none.
const SLOT = JSON.stringify(["key", window.top === window, ...(location.ancestorOrigins ?? [])]);

let key = "";

/**
 * @param {string} path
 * @param {string} secret
 * @param {object} body
 * @returns {Promise<unknown>}
 */
async function post(path, secret, body) {
  const headers = { Authorization: `Bearer ${encodeURIComponent(secret)}` };
  const answer = await fetch(path, { method: "POST", headers, body: JSON.stringify(body) });
  if (!answer.ok) throw new Refusal(await answer.text(), answer.status);
  return answer.json();
}

/** Exchanges the link's code for a key. If that fails, the key from before a reload may still do. */
export async function enter() {
  const code = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
  const given = /** @type {{key: string} | null} */ (code ? await post("enter", code, {}).catch(() => null) : null);
  key = given?.key ?? "";
  try {
    key ||= sessionStorage.getItem(SLOT) ?? "";
    sessionStorage.setItem(SLOT, key);
  } catch {
    // A frame may have no storage, and then a reload needs a new link.
  }
}

/**
 * @param {string} subject
 * @param {object} [details]
 */
export function ask(subject, details) {
  return post("ask", key, { for: subject, ...details });
}

/**
 * @param {string} probe
 * @param {string} action
 * @param {object} [details]
 */
export function act(probe, action, details) {
  return ask("board", { probe, action: { do: action, ...details } });
}

/** @param {unknown} error From `ask` or `act`. */
export function why(error) {
  return error instanceof Refusal ? error.message : "The daemon did not answer.";
}
