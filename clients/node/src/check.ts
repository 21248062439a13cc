// The checks that make a bad argument fail at once.

const OPOSSUM_NAMES = new Map(Object.entries({
  timeout: "callTimeout", errorThresholdPercentage: "failurePercent", resetTimeout: "cooldown", volumeThreshold: "minCalls",
  rollingCountTimeout: "window", capacity: "maxConcurrent", errorFilter: "classify",
}));

/** The most that any count may be, in a policy or a report. */
export const MAX_COUNT = 1_000_000_000;

export const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

export function complain(complaint: string): never {
  throw new TypeError(`breakerd: ${complaint}`);
}

export function check(holds: boolean, complaint: string): asserts holds {
  if (!holds) complain(complaint);
}

export function checkKeys(options: unknown, known: readonly string[], of: string): void {
  if (!isObject(options)) complain(`the options of ${of} must be an object`);
  for (const key of Object.keys(options)) {
    if (known.includes(key)) continue;
    const plain = key.replaceAll("_", "").toLowerCase();
    const meant = known.find((name) => name === OPOSSUM_NAMES.get(key) || name.toLowerCase().startsWith(plain));
    complain(`${of} has no option "${key}"; ${meant ? `did you mean "${meant}"?` : `expected one of ${known.join(", ")}`}`);
  }
}
