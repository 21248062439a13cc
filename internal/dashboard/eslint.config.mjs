// .ci/run installs ESLint outside the tree, so this file imports nothing and names its rules itself.
const browser = `AbortSignal CSS Event Node ResizeObserver Text URL URLSearchParams FormData clearTimeout document fetch getComputedStyle
  getSelection history localStorage location matchMedia navigator performance scrollTo scrollY setInterval setTimeout window`;
const rules = `array-callback-return eqeqeq no-const-assign no-dupe-class-members no-dupe-keys no-duplicate-imports no-eval no-fallthrough
  no-implied-eval no-self-compare no-shadow no-undef no-unreachable no-unsafe-optional-chaining no-unused-private-class-members
  no-unused-vars no-useless-assignment no-var prefer-const use-isnan valid-typeof`;
const each = (words, value) => Object.fromEntries(words.split(/\s+/).map((word) => [word, value]));

export default [
  { ignores: ['assets/*.min.js'] },
  {
    languageOptions: { globals: each(browser, 'readonly') },
    rules: {
      ...each(rules, 'error'),
      // Users' text stays text.
      'no-restricted-properties': ['error', ...['innerHTML', 'outerHTML', 'insertAdjacentHTML'].map((property) => ({ property }))],
    },
  },
];
