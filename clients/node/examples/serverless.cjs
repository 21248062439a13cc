// A serverless function with a guarded fetch and a fallback. Set BREAKERD_SERVER and RATES_URL.

const { Client } = require("breakerd");

const client = new Client();
const fetchRates = client.breaker("example:rates").wrapFetch();
let lastKnown = { euro: 1 };

exports.handler = async () => {
  try {
    const response = await fetchRates(process.env.RATES_URL, { signal: AbortSignal.timeout(10_000) });
    if (response.ok) lastKnown = await response.json();
  } catch (error) {
    console.warn(`serving old rates: ${error.message}`);
  }
  // The process may be frozen once the handler returns. An error here says only that the fleet may not have heard.
  await client.flush({ signal: AbortSignal.timeout(200) }).catch(() => {});
  return lastKnown;
};

if (require.main === module) exports.handler().then(console.log);
