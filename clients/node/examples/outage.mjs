// A dependency fails until its breaker opens. Set BREAKERD_SERVER, and run several at once to see them stop together.

import { Client, RefusedError } from "breakerd";

const client = new Client();
const payments = client.breaker("example:payments", { minCalls: 5, callTimeout: 2000 });
payments.on("open", ({ name }) => console.log(`${name} has opened`));

const charge = () => Promise.reject(new Error("connection reset"));

for (let order = 1; order <= 8; order++) {
  try {
    await payments.run(charge);
  } catch (error) {
    console.log(order, error instanceof RefusedError ? `refused: try again in ${error.retryAfterMs} ms` : `failed: ${error.message}`);
  }
}
await client.close();
