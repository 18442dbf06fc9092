// Checks a JSON file against a JSON schema. Usage: node validate.js FILE SCHEMA

import { readFileSync } from "node:fs";
import { basename } from "node:path";

import { Ajv } from "ajv";
import addFormats from "ajv-formats";

const [file = "", schema = ""] = process.argv.slice(2);
const read = (/** @type {string} */ path) => JSON.parse(readFileSync(path, "utf8"));
// Not strict, as published schemas have keywords of their own, such as `example`.
const ajv = addFormats(new Ajv({ allErrors: true, strict: false }));
if (ajv.validate(read(schema), read(file))) {
  console.log(`${basename(file)} fits ${basename(schema)}.`);
} else {
  console.error(`${basename(file)} does not fit ${basename(schema)}: ${ajv.errorsText()}`);
  process.exitCode = 1;
}
