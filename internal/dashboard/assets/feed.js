// Polls the service for the page on show, and knows how far the result can be trusted.
import { getStatus, Problem } from './api.js';

const VISIBLE_PAUSE_MS = 1000;
const HIDDEN_PAUSE_MS = 10000;
const LONGEST_PAUSE_MS = 15000;
// Ranking reads every breaker, so a slow answer earns the service a longer rest.
const PAUSE_PER_WORK = 3;

export class Feed {
  // connecting, live, stale (the store is down), disconnected or signed-out.
  connection = 'connecting';
  status = null;
  // The last good result of load. It stays through a fault.
  data = null;
  // What went wrong in the last poll. While live, it is the service's refusal of this page's request.
  error = null;

  #load;
  #onChange;
  #timer;
  #round = 0;
  #receivedAt = 0;

  constructor(onChange) {
    this.#onChange = onChange;
    document.addEventListener('visibilitychange', () => document.hidden || this.refresh());
  }

  // Milliseconds since the data arrived, on the monotonic clock.
  get age() {
    return performance.now() - this.#receivedAt;
  }

  // How far to run the data's clocks forward. They stand still when nothing confirms them.
  get elapsed() {
    return this.connection === 'live' ? this.age : 0;
  }

  follow(load) {
    this.#load = load;
    this.data = this.error = null;
    this.refresh();
  }

  async refresh() {
    clearTimeout(this.#timer);
    const round = ++this.#round;
    const began = performance.now();
    const result = await this.#poll();
    // A newer poll has begun, perhaps for another page.
    if (round !== this.#round) return;

    Object.assign(this, result);
    if (result.data) this.#receivedAt = performance.now();
    if (this.connection !== 'signed-out') {
      const rest = result.data ? Math.min(LONGEST_PAUSE_MS, PAUSE_PER_WORK * (performance.now() - began)) : 0;
      this.#timer = setTimeout(() => this.refresh(), Math.max(rest, document.hidden ? HIDDEN_PAUSE_MS : VISIBLE_PAUSE_MS));
    }
    this.#onChange();
  }

  async #poll() {
    let { status } = this;
    try {
      status = await getStatus();
      if (!status.store_up) return { connection: 'stale', status, error: null };
      return { connection: 'live', status, error: null, data: await this.#load() };
    } catch (error) {
      if (!(error instanceof Problem)) return { connection: 'disconnected', status, error };
      if (error.status === 401) return { connection: 'signed-out', status: null, error, data: null };
      if (error.status >= 500) return { connection: 'stale', status, error };
      return { connection: 'live', status, error, data: null };
    }
  }
}
