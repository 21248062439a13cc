// Requests to the service. They use node:http, since fetch cannot let go of the process, and may itself be wrapped in a breaker.

import http from "node:http";
import https from "node:https";

import { isObject } from "./check.js";
import type { Config } from "./options.js";

/** Leaves room for a snapshot of every breaker that the service's default limit allows. */
const LONGEST_TEXT = 64 << 20;

/** The service answered, and said no. */
export class StatusError extends Error {
  constructor(readonly status: number, message: string) {
    super(message);
  }
}

/** A failure to connect to each of a host's addresses has a code, and no message. */
export function asError(thrown: unknown): Error {
  if (!(thrown instanceof Error)) return new Error(String(thrown));
  return thrown.message === "" && "code" in thrown ? new Error(String(thrown.code), { cause: thrown }) : thrown;
}

export class Transport {
  private readonly agents: { http: http.Agent; https: https.Agent };
  readonly #authorization: http.OutgoingHttpHeaders;
  private closings = 0;

  constructor({ token, tls }: Config) {
    const pool = { keepAlive: true, timeout: 60_000 };
    this.agents = { http: new http.Agent(pool), https: new https.Agent({ ...tls, ...pool }) };
    this.#authorization = token ? { authorization: `Bearer ${token}` } : {};
  }

  /** Closes every connection. Later requests make new ones. */
  hangUp(): void {
    this.closings++;
    this.agents.http.destroy();
    this.agents.https.destroy();
  }

  async post(url: string, body: object, signal: AbortSignal): Promise<Record<string, unknown>> {
    const reply = await readObject(await this.send(url, { "content-type": "application/json" }, signal, JSON.stringify(body)));
    if (!reply) throw new Error(`${url} did not answer as breakerd does`);
    return reply;
  }

  /** Makes a request. A reply other than 2xx becomes a StatusError. */
  async send(url: string, headers: http.OutgoingHttpHeaders, signal: AbortSignal, body?: string): Promise<http.IncomingMessage> {
    const response = await this.request(url, { method: body ? "POST" : "GET", headers: { ...headers, ...this.#authorization }, signal }, body);
    const { statusCode: status = 0, headers: { location } } = response.setEncoding("utf8");
    if (status >= 200 && status < 300) return response;
    const detail = (await readObject(response))?.detail;
    const answered = `${new URL(url).origin} answered ${status}`;
    if (status < 400 && location && URL.canParse(location, url)) {
      // The user and the query are left out, in case they hold a secret.
      const to = new URL(location, url);
      throw new StatusError(status, `${answered}, a redirect to ${to.origin}${to.pathname}; give the service's final address`);
    }
    throw new StatusError(status, typeof detail === "string" ? `${answered}: ${detail.slice(0, 500)}` : answered);
  }

  private request(url: string, options: http.RequestOptions, body?: string): Promise<http.IncomingMessage> {
    return new Promise((resolve, reject) => {
      const request = url.startsWith("https:")
        ? https.request(url, { ...options, agent: this.agents.https })
        : http.request(url, { ...options, agent: this.agents.http });
      const closings = this.closings;
      let answered = false;
      request.on("socket", (socket) => socket.unref());
      request.on("response", (response) => {
        answered = true;
        resolve(response);
      });
      request.on("error", (error: NodeJS.ErrnoException) => {
        // The far end may have closed a pooled connection just then. Every request is safe to repeat.
        if (!answered && request.reusedSocket && error.code === "ECONNRESET" && closings === this.closings) resolve(this.request(url, options, body));
        else reject(error);
      });
      request.end(body);
    });
  }
}

async function readObject(response: AsyncIterable<string>): Promise<Record<string, unknown> | undefined> {
  let text = "";
  for await (const chunk of response) {
    if ((text += chunk).length > LONGEST_TEXT) return undefined;
  }
  try {
    const json: unknown = JSON.parse(text);
    return isObject(json) ? json : undefined;
  } catch {
    return undefined;
  }
}

/** Hands each server-sent event to `visit`, until the stream ends. */
export async function readEvents(response: AsyncIterable<string>, visit: (event: string, data: string) => void): Promise<void> {
  let [event, data, line] = ["", "", ""];
  for await (const chunk of response) {
    const [first = "", ...rest] = chunk.split("\n");
    line += first;
    for (const next of rest) {
      if (line.startsWith("event:")) event = line.slice("event:".length).trim();
      if (line.startsWith("data:")) data += `${line.slice("data:".length)}\n`;
      if (line === "" || line === "\r") {
        visit(event, data);
        event = data = "";
      }
      line = next;
    }
    if (line.length + data.length > LONGEST_TEXT) throw new Error("an event from the service is too long");
  }
}
