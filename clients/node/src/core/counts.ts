import { div } from "./integers.js";

/** What some calls did, under the protocol's names. Slow calls are also successes or failures. */
export interface Counts {
  started: number;
  successes: number;
  failures: number;
  slow: number;
  ignored: number;
  refused: number;
  stale: number;
  /** The failures since the last of the successes. */
  failure_run: number;
  retry_after_ms: number;
}

export const counts = (some?: Partial<Counts>): Counts =>
  ({ started: 0, successes: 0, failures: 0, slow: 0, ignored: 0, refused: 0, stale: 0, failure_run: 0, retry_after_ms: 0, ...some });

export const finished = (c: Counts): number => c.successes + c.failures;

/** Whether any call is counted, leaving refusals aside. */
export const hasCalls = (c: Counts): boolean => c.started + finished(c) + c.slow + c.ignored + c.stale > 0;

export const isZero = (c: Counts): boolean => !hasCalls(c) && c.refused === 0;

/** What rates divide by. Calls still running count, or quick failures among slow healthy calls would look like an outage. */
export const volume = (c: Counts): number => Math.max(finished(c), c.started - c.ignored);

/** The counts as they stand once their generation has ended. */
export const asStale = (c: Counts): Counts => counts({ refused: c.refused, stale: c.stale + finished(c) + c.ignored });

/** The length of a run of failures once these calls have followed it. */
export const extendRun = (run: number, c: Counts): number => (c.successes > 0 ? c.failure_run : run + c.failures);

export function append(c: Counts, later: Counts): void {
  c.started += later.started;
  c.successes += later.successes;
  c.failures += later.failures;
  c.slow += later.slow;
  c.ignored += later.ignored;
  c.refused += later.refused;
  c.stale += later.stale;
  c.failure_run = extendRun(c.failure_run, later);
  c.retry_after_ms = Math.max(c.retry_after_ms, later.retry_after_ms);
}

const WINDOW_BUCKETS = 10;

/** A rolling window. Its length is the policy's, which can change at any time. */
export class Window {
  /** Newest first. */
  private buckets: { start: number; counts: Counts }[] = [];

  add(now: number, length: number, added: Counts): void {
    if (isZero(added)) return;
    const newest = this.buckets[0];
    if (newest && now < newest.start + div(length, WINDOW_BUCKETS)) append(newest.counts, added);
    else this.buckets = [{ start: now, counts: counts(added) }, ...this.live(now, length)];
  }

  sum(now: number, length: number): Counts {
    const sum = counts();
    for (const bucket of this.live(now, length)) append(sum, bucket.counts);
    return sum;
  }

  private live(now: number, length: number) {
    return this.buckets.filter((bucket) => bucket.start > now - length);
  }
}

const MAX_KINDS = 16;

/** Failures by their kind. */
export type Kinds = Map<string, number>;

export const isKind = (text: unknown): text is string => typeof text === "string" && /^[\w.-]{1,40}$/.test(text);

/** Counts failures of one kind, or as "other" if that one is malformed or there is no room for it. */
export function addKind(kinds: Kinds, kind: string | undefined, failures: number): void {
  if (!kind || failures <= 0) return;
  if (!kinds.has(kind) && (!isKind(kind) || kinds.size - Number(kinds.has("other")) >= MAX_KINDS)) kind = "other";
  kinds.set(kind, (kinds.get(kind) ?? 0) + failures);
}
