const BUCKETS = 10;

interface Bucket {
  start: number;
  calls: number;
  failures: number;
  slow: number;
}

/** Totals of the calls that have finished in a rolling length of time. */
export class Window {
  calls = 0;
  failures = 0;
  slow = 0;
  /** Oldest first. */
  private readonly buckets: Bucket[] = [];
  private newest: Bucket = { start: -Infinity, calls: 0, failures: 0, slow: 0 };

  /** The length is the policy's, which can change at any time. */
  add(now: number, length: number, failed: boolean, slow: boolean): void {
    if (now >= this.newest.start + length / BUCKETS) this.buckets.push((this.newest = { start: now, calls: 0, failures: 0, slow: 0 }));
    for (let oldest = this.buckets[0]; oldest && oldest.start < now - length; oldest = this.buckets[0]) {
      this.calls -= oldest.calls;
      this.failures -= oldest.failures;
      this.slow -= oldest.slow;
      this.buckets.shift();
    }
    this.calls++;
    this.newest.calls++;
    if (failed) this.count("failures");
    if (slow) this.count("slow");
  }

  private count(field: "failures" | "slow"): void {
    this[field]++;
    this.newest[field]++;
  }
}
