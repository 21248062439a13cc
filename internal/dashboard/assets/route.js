// The address after the #, which holds the page and its filters so that a link can be shared.

export function currentRoute() {
  const { breaker = '', q = '', show = '' } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  return { breaker, q, show };
}

export function linkTo(route) {
  const used = Object.entries(route).filter(([, value]) => value);
  return `#${new URLSearchParams(used)}`.replaceAll('%3A', ':');
}
