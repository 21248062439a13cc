// Sets the theme before anything is painted. Modules run later, so this is a plain script,
// and reads for itself what storage.js saves.
{
  let chosen = '';
  try {
    chosen = localStorage.getItem(`breakerd ${location.pathname} theme`);
  } catch { /* storage is refused */ }
  document.documentElement.dataset.theme = chosen || (matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light');
}
