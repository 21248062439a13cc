// Polls the service for the page on show, and knows how far the result can be trusted.
import { getStatus, Problem, ProxyRefusal } from './api.js';

const VISIBLE_PAUSE_MS = 1000;
const HIDDEN_PAUSE_MS = 10000;
const LONGEST_PAUSE_MS = 15000;
// Ranking reads every breaker, so a slow answer earns the service a longer rest.
const PAUSE_PER_WORK = 3;
// Data this old, with no poll having failed, means that the tab was asleep.
const ASLEEP_MS = 40000;
const PAGES_REMEMBERED = 20;

// The monotonic clock stands still while a laptop sleeps, and the wall clock can be set back, so both are read.
const stamp = () => ({ monotonic: performance.now(), wall: Date.now() });
const ageOf = ({ monotonic, wall }) => Math.max(performance.now() - monotonic, Date.now() - wall);

export class Feed {
  status = null;
  // What went wrong in the last poll. While live, it is the service's refusal of this page's request.
  error = null;

  #connection = 'connecting';
  #source;
  // The last good result for this page, as { data, at }. It stays through a fault.
  #result = null;
  // The same for the pages seen lately, by key, oldest first.
  #remembered = new Map();
  #onChange;
  #timer;
  #round = 0;

  constructor(onChange) {
    this.#onChange = onChange;
    document.addEventListener('visibilitychange', () => document.hidden || this.#connection === 'signed-out' || this.refresh());
  }

  // connecting, live, waking, stale (the store is down), busy, disconnected, blocked (by a proxy) or signed-out.
  get connection() {
    return this.#connection === 'live' && this.#result && ageOf(this.#result.at) > ASLEEP_MS ? 'waking' : this.#connection;
  }

  get data() {
    return this.#shown?.data ?? null;
  }

  // Milliseconds since the data arrived.
  get age() {
    return this.#shown ? ageOf(this.#shown.at) : 0;
  }

  // How far to run the data's clocks forward. They stand still when nothing confirms them.
  get elapsed() {
    return this.connection === 'live' ? this.age : 0;
  }

  // During a fault, a page that has just been opened shows what was last known of it.
  get #shown() {
    if (this.#result || this.#connection === 'live') return this.#result;
    const { key, salvage } = this.#source;
    if (this.#remembered.has(key)) return this.#remembered.get(key);
    return [...this.#remembered.values()].map(({ data, at }) => ({ data: salvage?.(data), at })).findLast(({ data }) => data);
  }

  // A source has a key that names the page, and a load that reads its data.
  // Its salvage, if any, makes do with the data of another page.
  follow(source) {
    this.#source = source;
    this.#result = this.error = null;
    this.refresh();
  }

  // Forgets what the token was shown, without waiting for a service that may be out of reach.
  signOut() {
    clearTimeout(this.#timer);
    this.#round++;
    this.#take({ connection: 'signed-out', status: null, error: null });
    this.#onChange();
  }

  async refresh() {
    clearTimeout(this.#timer);
    const round = ++this.#round;
    const began = stamp();
    const outcome = await this.#poll(this.#source);
    // A newer poll has begun, perhaps for another page.
    if (round !== this.#round) return;

    this.#take(outcome, began);
    if (outcome.connection !== 'signed-out') {
      const rest = outcome.data ? Math.min(LONGEST_PAUSE_MS, PAUSE_PER_WORK * (performance.now() - began.monotonic)) : 0;
      this.#timer = setTimeout(() => this.refresh(), Math.max(rest, document.hidden ? HIDDEN_PAUSE_MS : VISIBLE_PAUSE_MS));
    }
    this.#onChange();
  }

  #take({ connection, status, error, data }, began) {
    this.#connection = connection;
    Object.assign(this, { status, error });
    if (connection === 'signed-out') {
      this.#result = null;
      this.#remembered.clear();
    } else if (connection === 'live') {
      // An answer that waited through a sleep is as old as its question.
      this.#result = data ? { data, at: ageOf(began) > ASLEEP_MS ? began : stamp() } : null;
      this.#remember(this.#source.key, this.#result);
    }
  }

  #remember(key, result) {
    this.#remembered.delete(key);
    if (result) this.#remembered.set(key, result);
    if (this.#remembered.size > PAGES_REMEMBERED) this.#remembered.delete(this.#remembered.keys().next().value);
  }

  async #poll({ load }) {
    let { status } = this;
    try {
      status = await getStatus();
      if (!status.store_up) return { connection: 'stale', status, error: null };
      return { connection: 'live', status, error: null, data: await load() };
    } catch (error) {
      if (error instanceof ProxyRefusal) return { connection: 'blocked', status, error };
      if (!(error instanceof Problem)) return { connection: 'disconnected', status, error };
      if (error.status === 401) return { connection: 'signed-out', status: null, error };
      if (error.status === 429) return { connection: 'busy', status, error };
      return { connection: error.status >= 500 ? 'stale' : 'live', status, error };
    }
  }
}
