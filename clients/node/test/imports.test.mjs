import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";

const source = new URL("../src/", import.meta.url);

test("no module imports itself through others, even for a type", () => {
  const importsOf = (name) => [...readFileSync(new URL(`${name}.ts`, source), "utf8").matchAll(/"\.\/([\w/-]+)\.js"/g)].map(([, imported]) => imported);
  const cleared = new Set();
  const visit = (name, path) => {
    assert.ok(!path.includes(name), `a circle: ${[...path.slice(path.indexOf(name)), name].join(" -> ")}`);
    if (cleared.has(name)) return;
    for (const imported of importsOf(name)) visit(imported, [...path, name]);
    cleared.add(name);
  };
  for (const file of readdirSync(source)) visit(file.replace(/\.ts$/, ""), []);
  assert.ok(importsOf("client").includes("gate"), "the imports were not found");
});
