// Making and finding elements. Text reaches the page only through `plain`, and never as markup.

/**
 * Spells out the characters that could hide or reorder text.
 * @param {string} text
 */
export function plain(text) {
  return text.replace(/[^\P{Cc}\t\n]|[\p{Cf}\p{Zl}\p{Zp}]/gu, (c) => `\\u{${c.codePointAt(0)?.toString(16)}}`);
}

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @param {Element} parent
 * @param {Child[]} children Those that are empty are left out.
 */
export function fill(parent, ...children) {
  const shown = children.flatMap((child) => (child ? [typeof child === "string" ? plain(child) : child] : []));
  // A selection survives an update that changes nothing.
  if (shown.length === 1 && parent.childElementCount === 0 && parent.textContent === shown[0]) return;
  parent.replaceChildren(...shown);
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {Child[]} children
 */
export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  fill(element, ...children);
  return element;
}

/**
 * @template {Element} [Kind=HTMLElement]
 * @param {ParentNode} root
 * @param {string} name Its `data-part`.
 * @param {new () => Kind} [kind]
 * @returns {Kind}
 */
export function part(root, name, kind) {
  const found = root.querySelector(`[data-part="${name}"]`);
  if (!(found instanceof (kind ?? HTMLElement))) throw new Error(`The page has no ${name}.`);
  return /** @type {Kind} */ (found);
}

/** @param {string} name */
export function fromTemplate(name) {
  return document.importNode(part(document, `${name}-template`, HTMLTemplateElement).content, true);
}

/**
 * Gives `parent` these children. Those that it has stay in place, and so keep focus and selection.
 * @param {Element} parent
 * @param {Element[]} children
 */
export function arrange(parent, children) {
  const wanted = new Set(children);
  for (const old of [...parent.children]) if (!wanted.has(old)) old.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

/**
 * Has a button do one thing at a time. It is not disabled meanwhile, which would lose the keyboard's place.
 * @param {HTMLElement} button
 * @param {() => Promise<unknown>} work
 */
export function onPress(button, work) {
  button.addEventListener("click", () => {
    if (button.ariaBusy === "true") return;
    button.ariaBusy = "true";
    void work().finally(() => (button.ariaBusy = "false"));
  });
}

const DAY = new Intl.DateTimeFormat([], { month: "short", day: "numeric" });
const TIME = new Intl.DateTimeFormat([], { timeStyle: "medium", hourCycle: "h23" });

/** @param {number | string} time A backup's date is from its file's name, and so may be none. */
export function clock(time) {
  const date = new Date(time);
  if (Number.isNaN(date.getTime())) return String(time);
  const isToday = date.toDateString() === new Date().toDateString();
  return `${isToday ? "" : `${DAY.format(date)} `}${TIME.format(date)}`;
}

/** @param {string} [text] */
export function capital(text = "") {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** @param {string} path */
export function fileName(path) {
  return path.split(/[/\\]/).pop() ?? path;
}

/** A row of tabs, which the arrow keys move through. */
export class Tabs {
  /** @type {Map<HTMLButtonElement, {panel: HTMLElement, onShow: () => void}>} */
  #tabs = new Map();
  #row;

  /** @param {HTMLElement} row */
  constructor(row) {
    this.#row = row;
    row.role = "tablist";
    row.addEventListener("keydown", (event) => {
      const all = [...this.#tabs.keys()];
      const at = all.findIndex((tab) => tab === event.target);
      const to = { ArrowLeft: at - 1, ArrowRight: (at + 1) % all.length, Home: 0, End: -1 }[event.key];
      const tab = to === undefined ? undefined : all.at(to);
      if (!tab) return;
      event.preventDefault();
      this.select(tab);
      tab.focus();
    });
  }

  /**
   * The first is selected. Several may share a panel.
   * @param {string} label
   * @param {HTMLElement} panel
   * @param {() => void} onShow
   */
  add(label, panel, onShow = () => {}) {
    const tab = make("button", "", label);
    tab.role = "tab";
    panel.role = "tabpanel";
    tab.addEventListener("click", () => this.select(tab));
    this.#tabs.set(tab, { panel, onShow });
    this.#row.append(tab);
    this.select([...this.#tabs.keys()].find((other) => other.ariaSelected === "true") ?? tab);
    return tab;
  }

  /** @param {HTMLButtonElement} chosen */
  select(chosen) {
    const own = this.#tabs.get(chosen);
    for (const [tab, { panel }] of this.#tabs) {
      tab.ariaSelected = String(tab === chosen);
      tab.tabIndex = tab === chosen ? 0 : -1;
      panel.hidden = panel !== own?.panel;
    }
    own?.onShow();
  }
}
