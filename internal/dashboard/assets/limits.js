// What a policy holds the fleet to, and a token.

export const hasQuota = ({ policy }) => Number.parseInt(policy.rate_limit, 10) > 0;

// Whether a token may act on every name that fits a pattern. Only a * of its own can match a * of that pattern.
export const covers = ({ match }, pattern) =>
  !match || match.some((own) => new RegExp(`^${own.replaceAll('.', '\\.').replaceAll('*', '.*')}$`).test(pattern));
