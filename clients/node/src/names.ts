import { inspect } from "node:util";

export function checkName(name: unknown, what: "name" | "pattern"): void {
  if (typeof name === "string" && /^[a-z\d][\w.:-]{0,199}$/i.test(what === "pattern" ? name.replaceAll("*", "x") : name)) return;
  throw new TypeError(`breakerd: ${inspect(name, { maxStringLength: 60 })} is not a breaker's ${what}; ` +
    "use 1 to 200 letters, digits and . _ : -, and start with a letter or a digit");
}

/** Whether the whole name fits a pattern, in which each * stands for any run of characters. */
export function matches(pattern: string, name: string): boolean {
  const [first = "", ...middle] = pattern.split("*");
  const last = middle.pop();
  if (last === undefined || !name.startsWith(first)) return name === pattern;
  let from = first.length;
  for (const part of middle) {
    const at = name.indexOf(part, from);
    if (at < 0) return false;
    from = at + part.length;
  }
  return name.slice(from).endsWith(last);
}
