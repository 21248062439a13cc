// The REST API. Paths are relative, so the page works under a proxy's prefix.
import { savedToken } from './storage.js';

// The status is answered from memory, so silence soon means trouble. A long list can take a while.
const STATUS_PATIENCE_MS = 4000;
const PATIENCE_MS = 15000;

// A refusal by breakerd itself. Any other error means that it was not reached.
export class Problem extends Error {
  constructor({ status, detail, near_matches: nearMatches = [] }) {
    super(detail);
    this.status = status;
    this.nearMatches = nearMatches;
  }
}

async function request(method, path, { body, patience = PATIENCE_MS } = {}) {
  const headers = {};
  if (savedToken.get()) headers.Authorization = `Bearer ${savedToken.get()}`;
  if (body) headers['Content-Type'] = 'application/json';
  const response = await fetch(`v1/${path}`, { method, headers, body: JSON.stringify(body), signal: AbortSignal.timeout(patience) });
  if (response.ok) return response.json();
  if (response.headers.get('Content-Type') === 'application/problem+json') throw new Problem(await response.json());
  throw new Error(`a proxy answered ${response.status}`);
}

const breakerPath = (name) => `breakers/${encodeURIComponent(name).replaceAll('%3A', ':')}`;

export const getStatus = () => request('GET', 'status', { patience: STATUS_PATIENCE_MS });
export const listWorst = (query) => request('GET', `breakers?${new URLSearchParams({ order: 'worst', ...query })}`);
export const getBreaker = (name) => request('GET', breakerPath(name));
export const getEvents = (name) => request('GET', `${breakerPath(name)}/events`);
export const force = (name, body) => request('PUT', `${breakerPath(name)}/override`, { body });
export const release = (name, body) => request('DELETE', `${breakerPath(name)}/override`, { body });
export const reset = (name, body) => request('POST', `${breakerPath(name)}/reset`, { body });
