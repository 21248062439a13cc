import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fileURLToPath } from "node:url";

import { Core } from "../dist/core/core.js";
import { counts } from "../dist/core/counts.js";
import { mulDiv } from "../dist/core/integers.js";
import { readLayer, writeLayer } from "../dist/core/policy.js";
import { readView } from "../dist/core/view.js";

const examples = fileURLToPath(new URL("../../../test/traces", import.meta.url));

function inputOf(step, ticket) {
  const { link, snapshot, view, call, answer, delivery, renew, outcomes } = step;
  if (link) return { type: "link", link };
  if (view) return { type: "view", view: readView(view.view), sentAt: view.sent_at ?? 0 };
  if (call) return { type: "call", lease: call.lease };
  if (delivery) return { type: "delivery", delivery };
  if (snapshot) {
    const { view, age_ms: age = 0, file = {}, protocol: level, rejoin, standing = [] } = snapshot;
    return { type: "snapshot", view: view && readView(view), age, file: readLayer(file), level, rejoin, standing };
  }
  if (answer) {
    const { view, probe = false, retry_after_ms: retryAfter = 0 } = answer.permit ?? {};
    return { type: "answer", permit: view && { view: readView(view), probe, retryAfter }, sentAt: answer.sent_at };
  }
  if (outcomes) {
    const { kind, young = 0, overdue, shadowed, lease, leased, ...counted } = outcomes;
    return { type: "outcomes", outcomes: { counts: counts(counted), ticket, kind, young, overdue, shadowed, lease, leased } };
  }
  return { type: renew ? "renew" : "tick" };
}

const decisionAsWritten = (d) => ({
  action: d.action, state: d.state, reason: d.reason ?? "", until: d.until, local: d.local, shadow: d.shadow, prompt: d.prompt,
  share_ppm: d.share, ramp_ms: d.ramp, retry_hint_ms: d.retryHint, bulkhead: d.bulkhead, timeout_ms: d.timeout, slow_ms: d.slow, hang_ms: d.hang,
  fair_deadline_ms: d.fairDeadline,
});

/** Checks the fields that `want` names. */
function holds(got, want, where) {
  for (const [field, value] of Object.entries(want)) {
    if (got[field] !== value) assert.deepEqual({ where, [field]: got[field] }, { where, [field]: value });
  }
}

function replay({ about, policy, steps }) {
  const core = new Core("db", readLayer(policy), steps[0].at);
  const tickets = new Map();
  for (const [i, step] of steps.entries()) {
    const where = `${about}, step ${i}`;
    const decision = core.apply(inputOf(step, tickets.get(step.ticket)), step.at, step.random ?? 5000);
    tickets.set(undefined, decision.ticket).set(step.keep, decision.ticket);
    holds(decisionAsWritten(decision), step.want ?? {}, where);
    if (step.report === undefined) continue;
    const entry = core.takeReport(step.at)?.entry;
    assert.equal(entry !== undefined, step.report !== null, `${where}: whether a report is due`);
    if (!entry) continue;
    const want = { ...step.report };
    if (want.policy) want.policy = readLayer(want.policy);
    if (want.trial) want.trial = { started: 0, successes: 0, failures: 0, failure_run: 0, ...want.trial };
    if (want.kinds === null) want.kinds = {};
    holds({ trial: null, ...entry, policy: readLayer(writeLayer(entry.policy)) }, want, where);
  }
}

function replayAll(directory) {
  const traces = readdirSync(directory).flatMap((file) => JSON.parse(readFileSync(join(directory, file), "utf8")));
  assert.ok(traces.length > 0);
  traces.forEach(replay);
}

test("the core decides as the example traces say", () => replayAll(examples));

const random = process.env.RANDOM_TRACES;
test("the core decides as the Go core does", { skip: !random && "go test makes the random traces" }, () => replayAll(random));

test("a product past 2^53 is divided exactly", () => {
  assert.equal(mulDiv(999_999, 99_999_999_999, 99_999_999_999 * 3), 333_333);
  assert.equal(mulDiv(2 ** 40 + 1, 2 ** 20 - 1, 2 ** 20, [0, 0]), 2 ** 40 - 2 ** 20);
});
