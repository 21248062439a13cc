import { Alarm, type Clock } from "./time.js";

/** A place in a ring that is in order of time. */
export class Deadline<T> {
  earlier: Deadline<T> = this;
  later: Deadline<T> = this;

  constructor(readonly at: number, readonly item?: T) {}

  /** It is safe to remove one twice. */
  remove(): void {
    this.earlier.later = this.later;
    this.later.earlier = this.earlier;
    this.earlier = this.later = this;
  }
}

/** The deadlines of a breaker's running calls, on one timer. A timer for each would cost more than the rest of a call. */
export class Deadlines<T> {
  /** Joins the ring's two ends. */
  private readonly ends = new Deadline<T>(-Infinity);
  private readonly alarm: Alarm;
  private delay = 0;

  constructor(private readonly clock: Clock, private readonly onDue: (item: T) => void) {
    this.alarm = new Alarm(clock, () => { this.fire(); });
  }

  add(at: number, item: T): Deadline<T> {
    const added = new Deadline(at, item);
    let { earlier } = this.ends;
    while (earlier.at > at) earlier = earlier.earlier;
    added.earlier = earlier;
    added.later = earlier.later;
    added.later.earlier = earlier.later = added;
    this.alarm.set(at + this.delay);
    return added;
  }

  /** Makes every deadline, present or future, fall due so long after its time. */
  setDelay(delay: number): void {
    this.delay = delay;
    this.setAlarm();
  }

  private setAlarm(): void {
    if (this.ends.later !== this.ends) this.alarm.set(this.ends.later.at + this.delay);
  }

  private fire(): void {
    const time = this.clock.now();
    for (let next = this.ends.later; next.item !== undefined && next.at + this.delay <= time; next = this.ends.later) {
      next.remove();
      this.onDue(next.item);
    }
    this.setAlarm();
  }
}
