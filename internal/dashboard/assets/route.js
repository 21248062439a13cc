// The address after the #, which holds the page, its filters and the place in the list, so that a link can be shared.

const FIELDS = ['page', 'breaker', 'incident', 'q', 'show', 'rows', 'after', 'at'];

export function currentRoute() {
  const given = new URLSearchParams(location.hash.slice(1));
  return Object.fromEntries(FIELDS.map((field) => [field, given.get(field) ?? '']));
}

export function linkTo(route) {
  const used = FIELDS.filter((field) => route[field]).map((field) => [field, route[field]]);
  return `#${new URLSearchParams(used)}`.replaceAll('%3A', ':');
}

// Changes the address without adding to the browser's history.
export function replaceRoute(change) {
  history.replaceState(null, '', linkTo({ ...currentRoute(), ...change }));
}
