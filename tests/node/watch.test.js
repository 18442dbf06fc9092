// The jobs of the page, in Chromium, beside an agent that runs a plain stdio server.

import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { after, test } from "node:test";

import { ROOT, Rig, end, startBrowser } from "./support.js";

/** @import { AddressInfo } from "node:net" */
/** @import { Locator, Page } from "playwright-core" */

const browser = await startBrowser();
after(() => browser.close());

/** @type {(within: Page | Locator, text: string | RegExp) => Promise<void>} */
const shows = (within, text) => within.getByText(text).filter({ visible: true }).first().waitFor();
/** @type {(page: Page, name: string) => Promise<void>} */
const press = (page, name) => page.getByRole("button", { name }).click();
/** @type {(page: Page, name: string | RegExp) => Promise<void>} */
const choose = (page, name) => page.getByRole("tab", { name }).click();
/** @type {(page: Page, tool: string) => Locator} */
const rowOf = (page, tool) => page.getByRole("listitem").filter({ hasText: new RegExp(`^${tool}`) });

/** @type {(page: Page, name: string) => Promise<void>} */
async function tabTo(page, name) {
  const wanted = page.getByRole("button", { name }).or(page.getByLabel(name, { exact: true }));
  for (let presses = 0; (await wanted.and(page.locator(":focus")).count()) === 0; presses++) {
    assert(presses < 60, `Tab does not reach ${name}`);
    await page.keyboard.press("Tab");
  }
}

test("the person sees an agent that was at work before, and types, pauses and releases by keyboard", async (t) => {
  const rig = await new Rig(t).bench();
  const [agent, elf] = [await rig.agent(), rig.build("shell")];
  const flashed = await agent.call("verified", "flash_firmware", { image_path: elf, start: true, expect: "bench> " });
  await agent.call("verified", "send_console", { text: "count", prompt: "bench> " });
  await agent.call("failed", "read_memory", { symbol: "no_such_name" });
  const page = await rig.open(browser, (await rig.watch()).url);
  const log = page.getByRole("log");

  for (const text of [flashed.verified_by, "verified", "reset", "halted", "flash: erased or written"]) {
    await shows(rowOf(page, "flash_firmware"), text);
  }
  await shows(rowOf(page, "read_memory"), /^failed$/);
  await shows(page.getByRole("heading"), "Running");
  await shows(log, "count is 1");
  await page.getByRole("checkbox").check();
  assert.equal(await page.getByRole("listitem").count(), 1);
  await page.getByRole("checkbox").uncheck();

  await tabTo(page, "Text to send");
  await page.keyboard.type("count\n");
  await shows(log, "count is 2");
  assert.equal(await log.getByText("count is").count(), 2, "two processes have the port, and each line shows once");
  await shows(rowOf(page, "send_console").first(), "by you");

  await tabTo(page, "Pause agent");
  await page.keyboard.press("Enter");
  await shows(page, "The agent is paused");
  const refused = await agent.call("failed", "reset_target");
  assert.deepEqual(
    [refused.error_kind, refused.target_was_reset, refused.through_daemon],
    ["paused", false, undefined],
  );
  await shows(rowOf(page, "reset_target"), "has paused access");
  await page.getByLabel("Text to send").fill("count");
  await press(page, "Send");
  await shows(log, "count is 3");
  await tabTo(page, "Resume agent");
  await page.keyboard.press("Space");
  await page.getByText("The agent is paused").waitFor({ state: "hidden" });

  await agent.call("verified", "run_until", { location: "main", from_reset: true });
  await shows(page, "Held by agent 1.0");
  await shows(page.getByRole("heading"), "Halted");
  await press(page, "Pause agent");
  await press(page, "Release probe");
  await shows(rowOf(page, "release_probe"), /^verified$/);
  await page.getByText(/^Held by/).waitFor({ state: "hidden" });
  await shows(page, "is not open");
  await press(page, "Resume agent");
  await press(page, "Open console");
  await page.getByText("is not open").waitFor({ state: "hidden" });
  await press(page, "Check state");
  await shows(page.getByRole("heading"), "Running");
  assert.match((await agent.call("verified", "board_state")).release_note, /the person at the page/);

  await page.getByRole("tab", { name: "Plots" }).focus();
  await page.keyboard.press("ArrowLeft");
  await shows(page.locator(".backups"), flashed.backup);
  await shows(page.locator(".backups"), "at 0x08000000");
});

test("each board has its own plots, and a crash has its stack and source lines", async (t) => {
  const rig = await new Rig(t).bench(["f407", "g071"]);
  const [agent, probe_serial] = [await rig.agent(), rig.serials[0] ?? ""];
  const page = await rig.open(browser, (await rig.watch()).url);
  await shows(page, "No calls yet");
  await choose(page, new RegExp(`${probe_serial.slice(-4)}$`));

  const start = { probe_serial, elf_path: rig.build("gauges", "--ram"), expect: "gauges" };
  await agent.call("verified", "run_firmware", start);
  const sampling = { probe_serial, what: ["steps", "mode"], until: "steps changes", seconds: 20 };
  const { steps } = (await agent.call("verified", "sample_values", sampling)).values;
  const chart = page.getByRole("figure").filter({ hasText: "steps" });
  await shows(chart, `${steps.min} to ${steps.max}`);
  await shows(page.getByRole("figure").filter({ hasText: "mode" }), "MODE_IDLE");
  const heights = [...((await chart.locator(".trace").getAttribute("d")) ?? "").matchAll(/ ([\d.]+)/g)];
  assert(Number(heights[0]?.[1]) > 80 && Number(heights.at(-1)?.[1]) < 20, "a count rises from bottom to top");

  await agent.call("failed", "run_firmware", { ...start, elf_path: rig.build("crash", "--ram"), expect: "crash" });
  await shows(page.getByRole("heading"), "Crashed");
  await choose(page, "Crash");
  await press(page, "Diagnose now");
  await shows(page, /^Seen at .* by diagnose\.$/);
  await shows(page.locator(".cause"), "0x2F000000");
  const source = readFileSync(join(ROOT, "sim/firmware/programs/crash.c"), "utf8").split("\n");
  const numbered = (/** @type {string} */ line) => `${source.indexOf(line) + 1}${line}`;
  await shows(page.locator(".here"), numbered("    return UNMAPPED;"));
  await page.getByRole("button", { name: "main crash.c" }).click();
  await shows(page.locator(".here"), numbered("    read_unmapped();"));

  await choose(page, new RegExp(`${rig.serials[1]?.slice(-4)}$`));
  await shows(page, "No calls yet");
  assert.equal(await page.getByRole("figure").count(), 0);
  await press(page, "Pause agent");
  await shows(page, "The agent is paused");
  await agent.call("verified", "board_state", { probe_serial });
  await agent.call("failed", "board_state", { probe_serial: rig.serials[1] });
});

test("the current is plotted, also with no probe, and a pause holds for the meter then too", async (t) => {
  const rig = await new Rig(t).bench(["f407"], ["--power-meter", "lpm01a"]);
  // This agent can see no probe, and its meter names none.
  const port = rig.settings.STLINK_MCP_POWER_METER?.split("=")[1] ?? "";
  const blind = { STLINK_MCP_POWER_METER: port, STLINK_MCP_CLT_ROOT: rig.folder };
  const agent = await rig.agent({ env: blind });
  const [daemon, measuring] = [await rig.watch(blind), { seconds: 0.1 }];
  const page = await rig.open(browser, daemon.url);
  await shows(page, "No board was found");
  await agent.call("verified", "measure_power", measuring);
  await shows(page.getByRole("figure"), /mA on average/);
  await end(daemon.child);

  await page.goto((await rig.watch()).url);
  await press(page, "Pause agent");
  await shows(page, "The agent is paused");
  await shows(page.getByRole("figure"), /^[\d.]+ mA$/);
  assert.equal((await agent.call("failed", "measure_power", measuring)).error_kind, "paused");
});

test("RTT is shown as the agent reads it, and the agent loses none", async (t) => {
  const rig = await new Rig(t).bench();
  const [agent, elf] = [await rig.agent(), join(ROOT, "tests/rtt/logger/logger.elf")];
  const page = await rig.open(browser, (await rig.watch()).url);
  await choose(page, "RTT");
  const start = { image_path: elf, start: true, console: "rtt", expect: "count 1 ", console_seconds: 20 };
  const started = await agent.call("verified", "flash_firmware", start);
  await page.getByLabel("Search").fill("oven");
  await shows(page.getByRole("log"), 'Reading { sensor: "oven", level: -40');

  const later = await agent.call("verified", "capture_rtt", { expect: "count", seconds: 20, keep_reading: false });
  const counts = [...`${started.console}${later.rtt}`.matchAll(/count (\d+)/g)].map((found) => Number(found[1]));
  assert.deepEqual(
    counts,
    counts.map((_, at) => at + 1),
  );
  await page.getByLabel("Search").fill(`count ${counts.length} `);
  await shows(page.getByRole("log"), `INFO count ${counts.length} `);

  await press(page, "Read RTT");
  await page.getByLabel("Search").fill(`count ${counts.length + 2} `);
  await shows(page.getByRole("log"), `INFO count ${counts.length + 2} `);
});

test("100,000 lines can be searched and paused, and whatever firmware prints stays text", async (t) => {
  const rig = await new Rig(t).bench();
  const port = rig.run("python3", [join(ROOT, "tests/python/serial_line.py")]);
  rig.settings.STLINK_MCP_CONSOLE = `${rig.serials[0]}=${await port.firstLine}`;
  const page = await rig.open(browser, (await rig.watch()).url);
  const log = page.getByRole("log");
  await shows(log, "listening");
  const before = await log.locator(".mark").count();

  // In parts, each once the last has shown, as a real port has its speed.
  for (let part = 0; part < 10; part++) {
    const numbers = Array.from({ length: 10_000 }, (_, at) => part * 10_000 + at + 1);
    port.child.stdin.write(numbers.map((number) => `line ${number} of the flood\r\n`).join(""));
    await shows(log, `line ${numbers.at(-1)} of the flood`);
  }
  const total = (100_000 + before).toLocaleString("en");
  await shows(page, `${total} lines`);
  assert((await page.locator("*").count()) < 400, "only the rows in view are elements");
  await log.press("Home");
  await shows(log, "line 1 of the flood");
  await page.keyboard.press("/");
  await page.keyboard.type("LINE 4242");
  await shows(page, `11 of ${total} lines`);
  assert.equal(await log.locator("mark").first().textContent(), "line 4242");
  await page.getByLabel("Search").fill("");

  await press(page, "Pause view");
  const markup = `<img src=x onerror="document.title='run'"><script>document.title='run'</script>`;
  port.child.stdin.write(`${markup}\r\nsecret\rcover \x1b[31mred\x1b[0m \u202eback\x07\n`);
  await shows(page, `${total} lines, 3 new`);
  assert.equal(await log.getByText("cover").count(), 0);
  await press(page, "Resume view");
  await shows(log, "cover");
  const lastLines = (await log.locator(".rows div").allTextContents()).slice(-3);
  assert.deepEqual(lastLines, [markup, "secret", "cover red \\u{202e}back\\u{7}"]);

  await (await rig.agent()).call("failed", "read_memory", { address: markup });
  await shows(rowOf(page, "read_memory"), markup);
  assert.deepEqual([await page.title(), await page.locator("main :is(img, script)").count()], ["stlink-witness", 0]);
});

test("a link works once, also in an editor's frame, and another site can neither read nor drive the page", async (t) => {
  const rig = await new Rig(t).bench();
  const daemon = await rig.watch();
  const page = await rig.open(browser, daemon.url, { colorScheme: "light" });
  await shows(page, "Pause agent");
  const bare = page.url();
  assert.equal(bare, daemon.url.split("#")[0]);
  const key = await page.evaluate(() => Object.values(sessionStorage)[0]);
  await page.reload();
  await shows(page.getByRole("log"), "factory tick");

  const brightness = async () => {
    const style = await page.locator("html").evaluate((html) => getComputedStyle(html).backgroundColor);
    return Number(style.match(/\d+/)?.[0]);
  };
  assert((await brightness()) > 200);
  await page.emulateMedia({ colorScheme: "dark" });
  assert((await brightness()) < 50);

  const other = await rig.open(browser, daemon.url);
  await shows(other, "Each works once");
  assert.equal(await other.getByRole("button").count(), 0);

  // As editors frame a page, in a narrow pane.
  const site = createServer((request, answer) => {
    const [source, sandbox] = [decodeURIComponent(request.url?.slice(2) ?? ""), "allow-scripts allow-same-origin"];
    answer.setHeader("Content-Type", "text/html");
    answer.end(`<iframe sandbox="${sandbox}" src="${source}" width="420" height="700"></iframe>`);
  }).listen(0, "127.0.0.1");
  t.after(() => void site.close().closeAllConnections());
  await once(site, "listening");
  const framing = (/** @type {string} */ url) =>
    `http://127.0.0.1:${/** @type {AddressInfo} */ (site.address()).port}/?${encodeURIComponent(url)}`;

  await page.goto(framing(bare));
  await page.frameLocator("iframe").getByText("This page is not connected").waitFor();
  const pause = JSON.stringify({ for: "board", probe: rig.serials[0], action: { do: "pause" } });
  const tried = await page.evaluate(
    async ([url, key, body]) => {
      const request = { method: "POST", body, headers: { Authorization: `Bearer ${key}` } };
      await fetch(`${url}ask`, { ...request, mode: "no-cors" });
      return fetch(`${url}ask`, request).then(
        () => "read",
        () => "refused",
      );
    },
    [bare, key, pause],
  );
  const pauses = join(rig.settings.STLINK_MCP_STATE_DIR ?? "", "run/paused", rig.serials[0] ?? "");
  assert.deepEqual([tried, existsSync(pauses)], ["refused", false]);

  await other.goto(framing((await rig.watch()).url));
  const frame = other.frameLocator("iframe");
  await frame.getByRole("button", { name: "Pause agent" }).click();
  await frame.getByText("The agent is paused").waitFor();
  assert(existsSync(pauses));
  assert(await frame.locator("main").evaluate((main) => main.scrollWidth <= main.clientWidth));
  await end(daemon.child);
  await frame.getByText("The daemon has ended").waitFor();
});
