import { DAY, isEmpty, isObject, type Layer, readLayer } from "./policy.js";

/** The position of a circuit. */
export type State = "closed" | "half_open" | "open";

/** Every call. Shares are in parts per million. */
export const FULL_SHARE = 1_000_000;
const LONGEST_VIEW = 100 * 365 * DAY;

/** The fleet's circuit, as docs/protocol.md describes it. Its times are durations from its arrival. */
export const CLOSED_VIEW = {
  name: "", version: 0, generation: "", state: "closed" as State, forced: false, forever: false, standing: false,
  left_ms: 0, ramp_ms: 0, ramp_left_ms: 0, probe_in_ms: 0, down_ms: 0,
  share_ppm: 0, step: 0, pause_ms: 0, prompt: false, hang_after_ms: 0, usual_ms: 0,
  declared: {} as Layer, live: {} as Layer,
  /** It held something that this release does not understand. Only its name and version are known. */
  unreadable: false,
};

export type View = Readonly<typeof CLOSED_VIEW>;

/** Never fails, so that one bad view costs no other. */
export function readView(json: unknown): View {
  const written = isObject(json) ? json : {};
  const read: Record<string, unknown> = { ...CLOSED_VIEW };
  let readable = true;
  for (const [field, zero] of Object.entries(CLOSED_VIEW)) {
    if (field === "unreadable") continue;
    const value = isObject(zero) ? readLayer(written[field] ?? {}) : (written[field] ?? zero);
    if (typeof value === typeof zero && (typeof value !== "number" || Number.isInteger(value))) read[field] = value;
    else readable = false;
  }
  const view = read as View;
  if (readable && written.state === view.state && isValid(view)) return view;
  return { ...CLOSED_VIEW, name: view.name, version: view.version, unreadable: true };
}

function isValid(v: View): boolean {
  const times = [v.left_ms, v.ramp_ms, v.ramp_left_ms, v.probe_in_ms, v.down_ms, v.pause_ms, v.hang_after_ms, v.usual_ms];
  return v.name !== "" && ["closed", "half_open", "open"].includes(v.state) && times.every((ms) => ms >= 0 && ms <= LONGEST_VIEW) &&
    (v.ramp_ms === 0 || v.ramp_left_ms <= v.ramp_ms) && v.share_ppm >= 0 && v.share_ppm <= FULL_SHARE;
}

/** Whether the view says no more than a client assumes of any name. */
export const isPlain = (v: View): boolean => v.state === "closed" && !v.forced && v.ramp_ms === 0 && isEmpty(v.live) && !v.unreadable;

/** The view as it stands so much later. Cooldowns and overrides end on this process's clock, so they end even when it is cut off. */
export function aged(held: View, elapsed: number): View {
  if (held.state === "closed" && !held.forced && held.left_ms + held.ramp_left_ms + held.pause_ms === 0) return held;
  const left = (ms: number) => Math.max(0, ms - elapsed);
  const v = { ...held, left_ms: left(held.left_ms), ramp_left_ms: left(held.ramp_left_ms), probe_in_ms: left(held.probe_in_ms), pause_ms: left(held.pause_ms) };
  if (v.state !== "closed") v.down_ms += elapsed;
  const endsByItself = v.ramp_ms > 0 || (!v.forever && (v.forced || (v.state === "open" && v.share_ppm === 0)));
  if (endsByItself && v.left_ms === 0) {
    v.forced = false;
    if (v.state === "open") v.state = "half_open";
  }
  return v;
}
