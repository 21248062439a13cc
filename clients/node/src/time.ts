// The client's clock and timers. They keep the process alive only while a caller is waiting.

import { performance } from "node:perf_hooks";

const LONGEST_TIMER = 2 ** 31 - 1;

/** Monotonic milliseconds, above 0. */
export const elapsed = (): number => performance.now() + 1;

/** The same in whole milliseconds, as the core takes them. */
export const now = (): number => Math.floor(elapsed());

export type Cancel = () => void;

export const nothing = (): undefined => undefined;

/** Runs `action` later. It lets I/O go first, or a busy event loop would make a reply that has arrived look late. */
export function after(ms: number, action: () => void): Cancel {
  let immediate: NodeJS.Immediate | undefined;
  const timer = setTimeout(() => (immediate = setImmediate(action)), Math.min(Math.max(0, ms), LONGEST_TIMER)).unref();
  return () => {
    clearTimeout(timer);
    clearImmediate(immediate);
  };
}

/** Waits for `ms` to pass or `work` to end, whichever is first. */
export function atMost(ms: number, work?: Promise<unknown>): Promise<void> {
  return new Promise((resolve) => {
    const cancel = after(ms, resolve);
    const end = () => {
      cancel();
      resolve();
    };
    work?.then(end, end);
  });
}

export function keepAlive(): Cancel {
  const timer = setTimeout(nothing, LONGEST_TIMER);
  return () => { clearTimeout(timer); };
}

/** Keeps the process alive for a caller who waits on the client's background work. It rejects if the signal aborts first. */
export async function awaited<T>(work: Promise<T>, signal?: AbortSignal): Promise<T> {
  const letGo = keepAlive();
  let stop: Cancel = nothing;
  try {
    await new Promise<unknown>((resolve) => {
      work.then(resolve, resolve);
      stop = onAbort(signal, () => { resolve(undefined); });
    });
    signal?.throwIfAborted();
    return await work;
  } finally {
    letGo();
    stop();
  }
}

/** Runs `action` when the signal aborts, or now if it has. */
export function onAbort(signal: AbortSignal | undefined, action: () => void): Cancel {
  if (signal?.aborted) action();
  signal?.addEventListener("abort", action);
  return () => signal?.removeEventListener("abort", action);
}
