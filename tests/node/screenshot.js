// Makes the picture in the README, from a session on the virtual bench. Usage: node screenshot.js FILE.png

import { Rig, startBrowser } from "./support.js";

/** @type {(() => Promise<void>)[]} */
const endings = [];
const browser = await startBrowser();
try {
  const rig = await new Rig({ after: (ending) => endings.push(ending) }).bench();
  const agent = await rig.agent();
  const page = await rig.open(browser, (await rig.watch()).url, { viewport: { width: 1280, height: 860 } });
  await agent.call("verified", "board_state");
  await agent.call("failed", "flash_firmware", { image_path: rig.build("crash"), start: true, expect: "crash" });
  await agent.call("verified", "diagnose");
  await agent.call("verified", "flash_firmware", { image_path: rig.build("gauges"), start: true, expect: "gauges" });
  await agent.call("verified", "sample_values", { what: ["wave", "blink"], seconds: 3, live: true });
  await page.getByRole("figure").first().waitFor();
  await page.screenshot({ path: process.argv[2] });
} finally {
  for (const ending of endings) await ending();
  await browser.close();
}
