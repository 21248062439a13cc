// Runs the application's logger and listeners. Whatever they throw or reject with, it cannot reach a call.

import type { EventEmitter } from "node:events";

import { MINUTE, nothing, now } from "./time.js";

/** Takes one line at a time. `console`, pino and winston all fit. */
export interface Logger {
  info(message: string): unknown;
  warn(message: string): unknown;
}

/** Bounds the log when many circuits change at once. */
const LINES_PER_MINUTE = 100;

function toStderr(message: string): void {
  const { stderr } = process;
  // Lines would pile up in memory behind a reader that has stalled.
  if (stderr.writableNeedDrain) return;
  // A closed pipe's error follows this callback, and ends the process unless it is heard. console.error hears only the first.
  stderr.write(`${message}\n`, (error) => {
    if (error && stderr.listenerCount("error") === 0) stderr.once("error", nothing);
  });
}

export class Log {
  private minuteEnds = 0;
  private lines = 0;
  private readonly topics = new Set<string>();

  constructor(private readonly logger: Logger = { info: toStderr, warn: toStderr }) {}

  /** A line with a topic is written once a minute at most. */
  write(level: keyof Logger, message: string, topic?: string): void {
    if (now() >= this.minuteEnds) {
      this.minuteEnds = now() + MINUTE;
      this.lines = 0;
      this.topics.clear();
    }
    if (this.lines > LINES_PER_MINUTE || (topic && this.topics.has(topic))) return;
    if (topic) this.topics.add(topic);
    if (++this.lines > LINES_PER_MINUTE) message = "the rest of this minute's lines are not logged";
    Promise.resolve().then(() => this.logger[level](`breakerd: ${message}`)).catch(nothing);
  }

  /** Like `emitter.emit`, but outside the call that caused the event, and with each listener on its own. */
  emit(emitter: Pick<EventEmitter, "rawListeners">, event: string, payload: object): void {
    for (const listener of emitter.rawListeners(event)) {
      Promise.resolve().then((): unknown => listener.call(emitter, payload)).catch(() => {
        // What it threw is not logged, since that may hold a secret.
        this.write("warn", `a listener for "${event}" threw`, "listener");
      });
    }
  }
}
