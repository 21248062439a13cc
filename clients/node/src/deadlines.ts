import { after, type Cancel, elapsed, keepAlive, nothing } from "./time.js";

/** A place in a ring that is in order of time. */
export class Deadline<T> {
  earlier: Deadline<T> = this;
  later: Deadline<T> = this;

  constructor(readonly at: number, readonly item?: T) {}
}

/** The deadlines of a breaker's running calls, on one timer. A timer for each would cost more than the rest of a call. */
export class Deadlines<T> {
  /** Joins the ring's two ends. */
  private readonly ends = new Deadline<T>(-Infinity);
  private timerAt = Infinity;
  private cancelTimer: Cancel = nothing;
  private letGo: Cancel | undefined;
  private checking = false;

  /** With `holdsProcess`, the process stays alive until each deadline has passed or been removed. */
  constructor(private readonly onDue: (item: T) => void, private readonly holdsProcess: boolean) {}

  add(at: number, item: T): Deadline<T> {
    const added = new Deadline(at, item);
    let { earlier } = this.ends;
    while (earlier.at > at) earlier = earlier.earlier;
    added.earlier = earlier;
    added.later = earlier.later;
    added.later.earlier = earlier.later = added;
    if (at < this.timerAt) this.setTimer(at, elapsed());
    if (this.holdsProcess) this.letGo ??= keepAlive();
    return added;
  }

  /** It is safe to remove one twice. */
  remove(deadline: Deadline<T>): void {
    deadline.earlier.later = deadline.later;
    deadline.later.earlier = deadline.earlier;
    deadline.earlier = deadline.later = deadline;
    if (this.letGo && !this.checking && this.ends.later === this.ends) this.letGoSoon();
  }

  /** It waits a turn, since another call often follows at once. */
  private letGoSoon(): void {
    this.checking = true;
    setImmediate(() => {
      this.checking = false;
      if (this.ends.later !== this.ends) return;
      this.letGo?.();
      this.letGo = undefined;
    });
  }

  private setTimer(at: number, time: number): void {
    this.cancelTimer();
    this.timerAt = at;
    // The timer's word is taken over the clock's, so that a test's fake timers work.
    this.cancelTimer = after(Math.ceil(at - time), () => { this.fire(Math.max(at, elapsed())); });
  }

  private fire(time: number): void {
    for (let next = this.ends.later; next.item !== undefined && next.at <= time; next = this.ends.later) {
      this.remove(next);
      this.onDue(next.item);
    }
    this.timerAt = Infinity;
    if (this.ends.later !== this.ends) this.setTimer(this.ends.later.at, time);
  }
}
