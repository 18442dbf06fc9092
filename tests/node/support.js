// A virtual bench, an agent and a browser, each a real process, for one test.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";

import { chromium } from "playwright-core";

/** @import { ChildProcess } from "node:child_process" */
/** @import { Browser, BrowserContextOptions } from "playwright-core" */

/** @typedef {Record<string, string>} Settings */
/** @typedef {Record<string, any>} Fields */

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const BINARY = process.env.STLINK_MCP_TEST_BINARY ?? join(ROOT, "target/debug/stlink-witness");
const PATH = process.env.PATH ?? "";
const DEADLINE_MS = 30_000;

export function startBrowser() {
  const onPath = ["chromium", "google-chrome"].flatMap((name) => PATH.split(delimiter).map((at) => join(at, name)));
  const executablePath = process.env.STLINK_MCP_TEST_BROWSER ?? onPath.find(existsSync);
  assert(executablePath, "Install Chromium, or name it in STLINK_MCP_TEST_BROWSER.");
  const args = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];
  return chromium.launch({ executablePath, args });
}

export class Rig {
  folder = mkdtempSync(join(tmpdir(), "stlink-witness-"));
  /** @type {Settings} */
  settings = { HOME: this.folder, PATH };
  /** @type {string[]} */
  serials = [];
  /** @type {(() => unknown)[]} */
  #endings = [() => rmSync(this.folder, { recursive: true, force: true })];

  /** @param {{after: (ending: () => Promise<void>) => void}} test */
  constructor(test) {
    test.after(async () => {
      for (const ending of this.#endings.toReversed()) await ending();
    });
  }

  /**
   * @param {string[]} models
   * @param {string[]} flags
   */
  async bench(models = ["f407"], flags = []) {
    const engine = ["--engine", process.env.STLINK_MCP_TEST_ENGINE ?? "st"];
    const boards = models.flatMap((model) => ["--board", model]);
    const bench = JSON.parse(
      await this.run(BINARY, ["sim", "--dir", this.folder, ...engine, ...boards, ...flags]).firstLine,
    );
    Object.assign(this.settings, bench.env);
    this.serials = bench.boards.map((/** @type {Fields} */ board) => board.serial);
    return this;
  }

  /**
   * @param {string} program
   * @param {string[]} words
   * @param {Settings} [settings]
   */
  run(program, words, settings) {
    const child = spawn(program, words, { env: { ...this.settings, ...settings }, stdio: ["pipe", "pipe", "ignore"] });
    this.#endings.push(() => end(child));
    const lines = createInterface({ input: child.stdout });
    const firstLine = Promise.race([once(lines, "line"), once(lines, "close")]).then(([line]) => String(line));
    return { child, lines, firstLine };
  }

  /**
   * @param {string} program
   * @param {string[]} flags
   */
  build(program, ...flags) {
    const elf = join(this.folder, `${program}.elf`);
    execFileSync(join(ROOT, "sim/firmware/build.sh"), [program, elf, ...flags]);
    return elf;
  }

  /**
   * A plain stdio server. By default it has a setting of its own, and so never goes through the daemon.
   * @param {{command?: string, args?: string[], env?: Settings}} [entry]
   */
  async agent({ command = BINARY, args = [], env = { STLINK_MCP_ALLOW: "write_memory" } } = {}) {
    const { child, lines } = this.run(command, args, env);
    /** @type {Map<number, (result: Fields) => void>} */
    const waiting = new Map();
    lines.on("line", (line) => waiting.get(JSON.parse(line).id)?.(JSON.parse(line).result));
    const send = (/** @type {Fields} */ message) =>
      child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
    /** @type {(method: string, params: Fields) => Promise<Fields>} */
    const request = (method, params) =>
      new Promise((done, fail) => {
        send({ id: waiting.set(waiting.size, done).size - 1, method, params });
        setTimeout(() => fail(new Error(`no answer to ${method}`)), 3 * DEADLINE_MS).unref();
      });
    const clientInfo = { name: "agent", version: "1.0" };
    await request("initialize", { protocolVersion: "2025-06-18", capabilities: {}, clientInfo });
    send({ method: "notifications/initialized" });

    /** @type {(status: string, name: string, given?: Fields) => Promise<Fields>} */
    const call = async (status, name, given = {}) => {
      const result = (await request("tools/call", { name, arguments: given })).structuredContent;
      assert.equal(result.status, status, JSON.stringify(result));
      return result;
    };
    return { call, request };
  }

  /**
   * Runs `watch`. The first becomes the daemon.
   * @param {Settings} [settings]
   */
  async watch(settings) {
    const { child, firstLine } = this.run(BINARY, ["watch", "--json"], settings);
    return { child, url: String(JSON.parse(await firstLine).url) };
  }

  /**
   * A tab of a browser profile of its own. A script error, or a request to anywhere else, fails the test.
   * @param {Browser} browser
   * @param {string} url
   * @param {BrowserContextOptions} [options]
   */
  async open(browser, url, options) {
    const context = await browser.newContext({ viewport: { width: 1280, height: 820 }, ...options });
    context.setDefaultTimeout(DEADLINE_MS);
    const page = await context.newPage();
    /** @type {string[]} */
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()));
    page.on("request", (request) => new URL(request.url()).hostname !== "127.0.0.1" && faults.push(request.url()));
    this.#endings.unshift(() => assert.deepEqual(faults, []));
    this.#endings.push(() => context.close());
    await page.goto(url);
    return page;
  }
}

/** @param {ChildProcess} child */
export async function end(child) {
  if (child.exitCode !== null || child.signalCode !== null) return;
  child.kill();
  await once(child, "exit");
}
