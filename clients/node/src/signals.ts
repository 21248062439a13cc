import { setMaxListeners } from "node:events";

import { type Cancel, holdProcess, nothing, releaseProcess } from "./time.js";

const followers = new WeakMap<AbortSignal, Set<() => void>>();

function tellFollowers(this: AbortSignal): void {
  for (const action of followers.get(this) ?? []) action();
}

/** Runs `action` when the signal aborts, or now if it has. Calls that share a signal share one listener, since Node warns of a leak past ten. */
export function onAbort(signal: AbortSignal | undefined, action: () => void): Cancel {
  if (signal?.aborted) action();
  if (!signal || signal.aborted) return nothing;
  const actions = followers.get(signal) ?? new Set();
  if (actions.size === 0) signal.addEventListener("abort", tellFollowers);
  followers.set(signal, actions.add(action));
  return () => {
    if (actions.delete(action) && actions.size === 0) signal.removeEventListener("abort", tellFollowers);
  };
}

/** Keeps the process alive for a caller who waits on the client's background work. It rejects if the signal aborts first. */
export async function awaited(work: Promise<void>, signal?: AbortSignal): Promise<void> {
  let stop: Cancel = nothing;
  holdProcess();
  try {
    await Promise.race([work, new Promise<void>((resolve) => (stop = onAbort(signal, resolve)))]);
    signal?.throwIfAborted();
  } finally {
    releaseProcess();
    stop();
  }
}

const CALLS_PER_QUIET_SIGNAL = 128;
const quiet = { signal: new AbortController().signal, usesLeft: 0 };

/** A signal that never aborts. Calls share it, but not for ever, or the listeners that they leave on it would pile up. */
export function quietSignal(): AbortSignal {
  if (quiet.usesLeft-- === 0) {
    [quiet.signal, quiet.usesLeft] = [new AbortController().signal, CALLS_PER_QUIET_SIGNAL];
    setMaxListeners(Infinity, quiet.signal);
  }
  return quiet.signal;
}
