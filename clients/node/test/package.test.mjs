import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";

import ts from "typescript";

const root = fileURLToPath(new URL("..", import.meta.url));

test("each entry point has types under TypeScript's older resolution, which `module: commonjs` chooses and which does not read `exports`", (t) => {
  const app = mkdtempSync(join(tmpdir(), "breakerd-"));
  t.after(() => rmSync(app, { recursive: true }));
  mkdirSync(join(app, "node_modules"));
  symlinkSync(root, join(app, "node_modules/breakerd"));
  for (const [entry, file] of Object.entries(JSON.parse(readFileSync(join(root, "package.json"), "utf8")).exports)) {
    const { resolvedModule } = ts.resolveModuleName(join("breakerd", entry), join(app, "main.ts"), { moduleResolution: ts.ModuleResolutionKind.Node10 }, ts.sys);
    assert.equal(resolvedModule?.resolvedFileName, join(root, file.replace(/js$/, "d.ts")));
  }
});
