// Small values that outlive a page load. A browser may refuse storage; then they last as long as the page.

function stored(area, name) {
  // Two servers behind one proxy share an origin, and must not be sent each other's token.
  const key = `breakerd ${location.pathname} ${name}`;
  let value = '';
  try {
    value = window[area].getItem(key) ?? '';
  } catch { /* storage is refused */ }
  return {
    get: () => value,
    set(next) {
      value = next;
      try {
        window[area].setItem(key, next);
      } catch { /* storage is refused */ }
    },
  };
}

export const savedToken = stored('sessionStorage', 'token');
// The name lasts no longer than the token, so that the next person at this browser does not act under it.
export const savedActor = stored('sessionStorage', 'actor');
export const savedPlace = stored('sessionStorage', 'place');
export const savedTheme = stored('localStorage', 'theme');
