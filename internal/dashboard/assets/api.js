// The REST API. Paths are relative, so the page works under a proxy's prefix.
import { savedToken } from './storage.js';

// The status is answered from memory, so silence soon means trouble. A long list can take a while.
const STATUS_TIMEOUT_MS = 4000;
const TIMEOUT_MS = 15000;
// A balancer may send a read to a replica that is down, and the next try to one that is up.
const READ_TRIES = 4;

// A refusal by breakerd itself. Any other error means that it was not reached.
export class Problem extends Error {
  constructor(document) {
    super(document.detail);
    this.status = document.status;
    this.nearMatches = document.near_matches ?? [];
    this.deleted = document.deleted;
  }
}

// A proxy in front of breakerd wants a sign-in of its own, and did not pass the request on.
export class ProxyRefusal extends Error {}

async function request(method, path, { body, etag, timeout = TIMEOUT_MS } = {}) {
  const headers = {};
  if (etag) headers['If-Match'] = etag;
  if (savedToken.get()) headers.Authorization = `Bearer ${savedToken.get()}`;
  if (body) headers['Content-Type'] = 'application/json';
  const response = await fetch(`v1/${path}`, {
    method, headers, body: JSON.stringify(body), redirect: 'manual', signal: AbortSignal.timeout(timeout),
  });
  if (response.ok) return response.json();
  if (response.headers.get('Content-Type') === 'application/problem+json') throw new Problem(await response.json());
  if (response.type === 'opaqueredirect') throw new ProxyRefusal('a redirect');
  if ([401, 403].includes(response.status)) throw new ProxyRefusal(String(response.status));
  throw new Error(`a proxy answered ${response.status}`);
}

const isFinal = (error) => error instanceof ProxyRefusal || error.name === 'TimeoutError' || error.status < 500;

async function read(path, { timeout, isGood = () => true } = {}) {
  for (let tries = 1; tries < READ_TRIES; tries++) {
    try {
      const reply = await request('GET', path, { timeout });
      if (isGood(reply)) return reply;
    } catch (error) {
      if (isFinal(error)) throw error;
    }
  }
  return request('GET', path, { timeout });
}

const breakerPath = (name) => `breakers/${encodeURIComponent(name).replaceAll('%3A', ':')}`;

export const getStatus = () => read('status', { timeout: STATUS_TIMEOUT_MS, isGood: (status) => status.store_up });
export const listWorst = (query) => read(`breakers?${new URLSearchParams({ order: 'worst', ...query })}`);
export const getBreaker = (name) => read(breakerPath(name));
export const getEvents = (name) => read(`${breakerPath(name)}/events`);
export const listIncidents = (query) => read(`incidents?${new URLSearchParams(query)}`);
export const getIncident = (id) => read(`incidents/${encodeURIComponent(id)}`);
export const listStanding = () => read('overrides?all=true');
export const force = ({ name, etag }, body) => request('PUT', `${breakerPath(name)}/override`, { body, etag });
export const release = ({ name, etag }, body) => request('DELETE', `${breakerPath(name)}/override`, { body, etag });
export const reset = ({ name, etag }, body) => request('POST', `${breakerPath(name)}/reset`, { body, etag });
export const addStanding = (body) => request('POST', 'overrides', { body });
export const endStanding = ({ id }, body) => request('DELETE', `overrides/${encodeURIComponent(id)}`, { body });
