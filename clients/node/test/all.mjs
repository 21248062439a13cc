// Runs every test file in one process. `node --test` starts one for each, which takes longer than the tests do.

import { readdirSync } from "node:fs";

for (const file of readdirSync(new URL(".", import.meta.url))) {
  if (file.endsWith(".test.mjs")) await import(`./${file}`);
}
