// Not a module, so that it runs before the first paint.
try {
  document.documentElement.dataset.theme = localStorage.getItem("lorenz.theme") ?? "";
} catch {
  // Storage is blocked; the system's theme applies.
}
