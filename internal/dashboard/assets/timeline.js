// Turns the API's timeline into the points that the charts draw.
import { parseDuration } from './format.js';
import { outcomes } from './health.js';

const FEWEST_WINDOWS_SHOWN = 2;
// A step that has only just begun holds a report or two, which would draw as a spike.
const SETTLED_MS = 1000;
const REPORT_WAIT_MS = 2000;

const idle = (at) => ({ at, succeeded: 0, failed: 0, refused: 0, wouldRefuse: 0, failurePercent: null, admittedPercent: null });

// Gives both ends of each step, so that a line through them is level and stops where the calls did.
export function cornersOf(breaker) {
  const now = Date.parse(breaker.now);
  return stepsOf(breaker, now).flatMap((step, index, steps) => [step, { ...step, at: steps[index + 1]?.at ?? now }]);
}

// Each step holds from its time until the next one's. Rates are per second.
function stepsOf(breaker, now) {
  const points = (breaker.timeline ?? []).map((point) => ({ ...point, at: Date.parse(point.at) }));
  const steps = [];
  const from = now - FEWEST_WINDOWS_SHOWN * parseDuration(breaker.policy.window);
  if (!(points[0]?.at <= from)) steps.push(idle(from));

  points.forEach((point, index) => {
    const end = point.at + point.length_ms;
    const justBegun = end >= now && point.length_ms < SETTLED_MS;
    const last = steps.at(-1);
    if (justBegun && last && last.succeeded + last.failed + last.refused > 0) return;
    steps.push(rates(point, justBegun ? SETTLED_MS : point.length_ms));
    // The service leaves out spells without calls. A sliver between two steps is only the wait for a report.
    if ((points[index + 1]?.at ?? now) - end > Math.max(REPORT_WAIT_MS, point.length_ms / 2)) steps.push(idle(end));
  });
  return steps;
}

function rates(point, lengthMs) {
  const perSecond = (count) => (1000 * count) / lengthMs;
  const percent = (part, whole) => (whole > 0 ? (100 * part) / whole : null);
  const { succeeded, failed, refused, wouldRefuse } = outcomes(point);
  // The share is what the breaker decided, whether or not shadow mode overruled it.
  const admitted = point.successes + point.failures;
  return {
    at: point.at,
    succeeded: perSecond(succeeded),
    failed: perSecond(failed),
    refused: perSecond(refused),
    wouldRefuse: perSecond(wouldRefuse),
    failurePercent: percent(failed, succeeded + failed),
    admittedPercent: percent(admitted, admitted + point.refused),
  };
}
