// The copies of flash that were taken before each write.

import { act, why } from "./daemon.js";
import { clock, fill, make } from "./dom.js";

/**
 * @typedef {object} Backup
 * @property {string} path
 * @property {string} date
 * @property {{address: string, bytes: number}[]} ranges
 * @property {boolean} kept_for_good
 */

/**
 * @param {HTMLElement} panel
 * @param {string} probe
 */
export async function showBackups(panel, probe) {
  try {
    const backups = /** @type {Backup[]} */ (await act(probe, "backups"));
    fill(
      panel,
      make("ol", "backups", ...backups.toReversed().map(row)),
      make(
        "p",
        "hint",
        backups.length > 0
          ? "To undo a write, give its file to flash_firmware as image_path."
          : "There are none yet. Flash is backed up before each write.",
      ),
    );
  } catch (error) {
    fill(panel, make("p", "hint", why(error)));
  }
}

/** @param {Backup} backup */
function row({ path, date, ranges, kept_for_good }) {
  const size = (/** @type {number} */ bytes) => (bytes % 1024 ? `${bytes} bytes` : `${bytes / 1024} KiB`);
  const spans = ranges.map(({ address, bytes }) => `${size(bytes)} at ${address}`);
  const about = [...spans, ...(kept_for_good ? ["kept for good"] : [])].join(", ");
  return make("li", "", make("p", "", make("strong", "", clock(date)), ` ${about}`), make("code", "muted", path));
}
