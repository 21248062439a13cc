import { Alarm, type Clock } from "./time.js";

/** Past so many readings in a millisecond, each serves for this many more. */
const BUSY_READINGS = 32;
const REUSES = 15;

/** Reading the clock is half of a call's cost, so a very busy breaker reuses a reading, for about a millisecond at most. */
export class CoarseClock {
  private latest = 0;
  private reusesLeft = 0;
  private millisecondEnds = 0;
  private readings = 0;
  private readonly expiry: Alarm;

  constructor(private readonly clock: Clock) {
    this.expiry = new Alarm(clock, () => (this.reusesLeft = 0));
  }

  now(): number {
    if (this.reusesLeft > 0) {
      this.reusesLeft--;
      return this.latest;
    }
    const time = (this.latest = this.clock.now());
    if (time > this.millisecondEnds) {
      this.millisecondEnds = time + 1;
      this.readings = 0;
    } else if (++this.readings >= BUSY_READINGS && !this.clock.movable) {
      this.reusesLeft = REUSES;
      this.expiry.set(this.millisecondEnds);
    }
    return time;
  }
}
