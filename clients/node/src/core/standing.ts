// Overrides of every name that fits a pattern, which hold from a name's first call and start on time without the service.

import { CLOSED_VIEW, type View } from "./view.js";

/** It is in force from `from` until `until`, or for ever if that is 0. In a list, each beats those after it. */
export interface Standing {
  state: "open" | "closed";
  from: number;
  until: number;
}

/** Applies the first that is in force to a view that has no override of its own. */
export function underStanding(view: View, overrides: readonly Standing[], now: number): View {
  if (view.forced && !view.standing) return view;
  const found = overrides.find(({ from, until }) => from <= now && (until === 0 || now < until));
  return found ? { ...CLOSED_VIEW, state: found.state, forced: true, left_ms: Math.max(0, found.until - now) } : view;
}
