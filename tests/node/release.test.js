// What scripts/release makes: it passes its makers' checks, and each entry starts a server.

import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, readdirSync, writeFileSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";
import { test } from "node:test";

import { getMcpConfigForManifest, unpackExtension } from "@anthropic-ai/mcpb";

import { BINARY, ROOT, Rig } from "./support.js";

const text = (/** @type {string[]} */ ...path) => readFileSync(join(...path), "utf8");
/** @type {(name: string, ...words: string[]) => import("node:child_process").SpawnSyncReturns<string>} */
const script = (name, ...words) => spawnSync(join(ROOT, "scripts", name), words, { encoding: "utf8" });
const VERSION = JSON.parse(text(ROOT, "server.json")).version;
const NAME = `stlink-witness-v${VERSION}`;

/**
 * A folder as the build jobs leave it. A script that starts the binary stands in for it, being far smaller.
 * @param {Rig} rig
 * @param {string[]} targets
 */
function built(rig, ...targets) {
  const [dist, binary] = [join(rig.folder, "dist"), join(rig.folder, "binary")];
  for (const folder of [dist, binary]) mkdirSync(folder, { recursive: true });
  for (const name of ["stlink-witness", "stlink-witness.exe"]) {
    writeFileSync(join(binary, name), `#!/bin/sh\nexec '${BINARY.replaceAll("'", "'\\''")}' "$@"\n`, { mode: 0o755 });
  }
  for (const target of targets)
    execFileSync("tar", ["-czf", join(dist, `${NAME}-${target}.tar.gz`), "-C", binary, "."]);
  return dist;
}

test("the bundles and the plugin pass their checks, and each starts a server", async (t) => {
  const rig = await new Rig(t).bench();
  const dist = built(rig, "x86_64-unknown-linux-gnu", "x86_64-pc-windows-msvc");
  assert.equal(script("release", "some-owner", dist).status, 0);
  const schemas = [join(process.env.STLINK_MCP_TEST_CORPUS ?? rig.folder, "schemas")].filter(existsSync);
  const checked = script("check-release", dist, ...schemas);
  assert.equal(checked.status, 0, checked.stdout + checked.stderr);
  for (const line of checked.stdout.match(/^Skipped.*/gm) ?? []) t.diagnostic(line);
  const { name, description } = JSON.parse(text(dist, "server.json"));
  assert.equal(name, "io.github.some-owner/stlink-witness");
  assert(description.length <= 100, "the registry's limit");

  /** @type {(target: string) => Promise<[string, any]>} */
  const unpacked = async (target) => {
    const outputDir = join(rig.folder, target);
    assert(await unpackExtension({ mcpbPath: join(dist, `${NAME}-${target}.mcpb`), outputDir, silent: true }));
    return [outputDir, JSON.parse(text(outputDir, "manifest.json"))];
  };
  const [windows, { server, compatibility }] = await unpacked("x86_64-pc-windows-msvc");
  assert.deepEqual([compatibility.platforms, server.entry_point], [["win32"], "server/stlink-witness.exe"]);
  assert(existsSync(join(windows, server.entry_point)));

  const [extensionPath, manifest] = await unpacked("x86_64-unknown-linux-gnu");
  assert.equal(manifest.version, VERSION);
  const userConfig = { clt_root: rig.settings.STLINK_MCP_CLT_ROOT ?? "", allow: "erase_flash" };
  const options = { manifest, extensionPath, userConfig, systemDirs: {}, pathSeparator: "/" };
  const ofBundle = await rig.agent(await getMcpConfigForManifest(options));
  await ofBundle.call("verified", "board_state");
  assert.match(JSON.stringify(await ofBundle.request("tools/list", {})), /"name":"erase_flash"/);

  const plugin = join(rig.folder, "plugin");
  execFileSync("python3", ["-m", "zipfile", "--extract", join(dist, `${NAME}-claude-plugin.zip`), plugin]);
  assert.equal(text(plugin, "skills/stlink-witness/SKILL.md"), text(ROOT, "src/front/cli/setup/skill.md"));
  const entry = JSON.parse(text(plugin, ".claude-plugin/plugin.json")).mcpServers.stlink;
  const ofPlugin = await rig.agent({ ...entry, env: { PATH: dirname(BINARY) + delimiter + rig.settings.PATH } });
  await ofPlugin.call("verified", "board_state");
});

test("a release is refused with the cause, and a file that breaks its schema is found", (t) => {
  const rig = new Rig(t);
  const dist = built(rig);
  assert.match(script("release", "some-owner", dist).stderr, /has no stlink-witness-v.*tar\.gz/);
  assert.match(script("release", "a/b", dist).stderr, /not the name of a GitHub user/);
  assert.deepEqual(readdirSync(dist), []);
  assert.match(script("release", "some-owner", built(rig, "riscv-none")).stderr, /for no system/);

  const schema = join(ROOT, "tests/node/node_modules/@anthropic-ai/mcpb/schemas/mcpb-manifest-v0.3.schema.json");
  const unfilled = [join(ROOT, "tests/node/validate.js"), join(ROOT, "packaging/bundle/manifest.json"), schema];
  const checked = spawnSync(process.execPath, unfilled, { encoding: "utf8" });
  assert(checked.status === 1 && checked.stderr.includes("platforms"), checked.stderr);
});
