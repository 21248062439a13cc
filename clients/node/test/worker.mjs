// The Node client's worker for the conformance suite. clients/README.md gives the contract.

import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";

import { Client, RefusedError } from "breakerd";

const caFile = process.env.WORKER_CA_FILE;
const client = new Client({ tls: caFile ? { ca: readFileSync(caFile) } : undefined });
const changes = [];
client.on("change", (change) => changes.push(change));
let held = [];

const camelCase = (name) => name.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
const classify = (error) => error.message;
const demandOf = ({ priority, cost }) => ({ priority, cost });

function endAs({ outcome, kind, retry_after_ms }) {
  if (outcome !== "success") throw Object.assign(new Error(outcome), { failureKind: kind, retryAfterMs: retry_after_ms });
}

/** Notes why a call was not made. The errors that `endAs` throws are the calls' own. */
function countRefusal(reply, error) {
  if (error instanceof RefusedError) reply.refused[error.reason] = (reply.refused[error.reason] ?? 0) + 1;
  else if (!("failureKind" in error)) reply.error = error.message;
}

const commands = {
  breaker({ name, policy }) {
    client.breaker(name, { ...Object.fromEntries(Object.entries(policy ?? {}).map(([field, value]) => [camelCase(field), value])), classify });
  },
  async call(command) {
    const reply = { made: 0, refused: {} };
    for (let i = 0; i < command.count; i++) {
      await client.breaker(command.name).run(() => {
        reply.made++;
        endAs(command);
      }, demandOf(command)).catch((error) => countRefusal(reply, error));
    }
    return reply;
  },
  start: ({ name, ...command }) => new Promise((answer) => {
    const reply = { made: 0, refused: {} };
    const done = client.breaker(name).run(async () => endAs(await new Promise((finish) => {
      held.push({ name, finish, done: () => done });
      answer({ made: 1 });
    })), demandOf(command)).catch((error) => {
      countRefusal(reply, error);
      answer(reply);
    });
  }),
  async finish(command) {
    for (const call of held.filter(({ name }) => name === command.name)) {
      call.finish(command);
      await call.done();
    }
    held = held.filter(({ name }) => name !== command.name);
  },
  state: ({ name }) => ({ state: client.breaker(name).state, changes: changes.filter((change) => change.name === name).map(({ to }) => to) }),
  status: () => ({ ...client.status, error: client.status.error?.message }),
  flush: () => client.flush(),
};

for await (const line of createInterface({ input: process.stdin })) {
  const command = JSON.parse(line);
  const reply = await Promise.resolve(command).then(commands[command.do]).catch((error) => ({ error: error.message }));
  console.log(JSON.stringify(reply ?? {}));
}
await client.close();
