// Runs before the first paint, so that no page flashes in the wrong theme.
try {
  document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "system";
} catch {
  document.documentElement.dataset.theme = "system";
}
