// Getting in, following the daemon's news, and giving each board its share.

import { BoardView } from "./board.js";
import { Refusal, ask, enter, why } from "./daemon.js";
import { Tabs, fill, onPress, part } from "./dom.js";
import { Plots } from "./plots.js";
import { Timeline } from "./timeline.js";

/** @import { Call, News } from "./daemon.js" */

const CALLS_KEPT = 1000;
const NEWS_PAUSE_MS = 40;
const RETRY_PAUSE_MS = 1000;

const [offline, noBoard, find] = [part(document, "offline"), part(document, "no-board"), part(document, "find")];
const tabs = new Tabs(part(document, "board-tabs"));
const strayCalls = new Timeline(part(noBoard, "calls"));
// Current is often measured with no probe attached.
const strayPlots = new Plots(part(noBoard, "plots"));

/** @type {Map<string, BoardView>} */
const views = new Map();
/** @type {Map<string, Call>} */
const calls = new Map();

const shownView = () => [...views.values()].find((view) => view.isShown);

/** @param {News} news */
function show(news) {
  for (const call of news.calls) calls.set(call.id, call);
  for (const id of [...calls.keys()].slice(0, -CALLS_KEPT)) calls.delete(id);
  const all = [...calls.values()].sort((a, b) => a.began - b.began);
  const serials = new Set(news.boards.map((board) => board.serial));
  const wasAway = shownView()?.isAttached === false;
  for (const board of news.boards) {
    const view = views.get(board.serial) ?? new BoardView(board, part(document, "boards"), tabs);
    views.set(board.serial, view);
    // A call that used no board, or has yet to choose one, is shown with each.
    const own = all.filter(({ probe }) => probe === board.serial || !serials.has(probe ?? ""));
    view.update(board, own, news);
  }
  if (!wasAway && shownView()?.isAttached === false) [...views.values()].find((view) => view.isAttached)?.show();
  part(document, "board-tabs").hidden = views.size < 2;
  for (const heard of news.texts) views.get(heard.probe)?.terminal.add(heard);

  noBoard.hidden = views.size > 0;
  fill(part(noBoard, "list-trouble"), news.list_trouble);
  strayCalls.update(noBoard.hidden ? [] : all, news);
  strayPlots.update(noBoard.hidden ? [] : all);
  document.title = `${news.boards.some((board) => board.is_paused) ? "Paused · " : ""}stlink-witness`;
}

/** @param {string} problem Empty while all is well. */
function setOffline(problem) {
  fill(offline, problem);
  offline.hidden = !problem;
  find.hidden = Boolean(problem);
  document.body.classList.toggle("stale", Boolean(problem));
}

async function findBoards() {
  fill(part(noBoard, "looking"), "Looking for boards…");
  const outcome = await ask("boards").then(() => "No board was found.", why);
  fill(part(noBoard, "looking"), outcome);
}

async function follow() {
  /** @type {number | null} */
  let after = null;
  for (;;) {
    const answer = await ask("news", { after }).catch((/** @type {unknown} */ error) => error);
    if (answer instanceof Refusal) {
      return setOffline(`This page is not connected. ${answer.message}`);
    } else if (answer instanceof Error) {
      setOffline("The daemon has ended, so this page is out of date. Run `stlink-witness watch` for a new link.");
    } else {
      const news = /** @type {News} */ (answer);
      setOffline("");
      show(news);
      if (after === null) void findBoards();
      after = news.last;
    }
    await new Promise((done) => setTimeout(done, offline.hidden ? NEWS_PAUSE_MS : RETRY_PAUSE_MS));
  }
}

onPress(find, findBoards);
// A new link to the same daemon differs only after its `#`, which loads nothing.
addEventListener("hashchange", () => location.reload());
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target instanceof HTMLInputElement) return;
  event.preventDefault();
  shownView()?.terminal.focusSearch();
});
await enter();
await follow().catch((/** @type {unknown} */ error) => {
  setOffline(`A bug has stopped this page, so it is out of date: ${error}. Reload it.`);
  throw error;
});
