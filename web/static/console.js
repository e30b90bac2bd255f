// Conveniences only: every page works without them.

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

for (const button of document.querySelectorAll("[data-copy]")) {
  // Browsers have no clipboard for pages that aren't served securely.
  button.hidden = !navigator.clipboard;
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(document.getElementById(button.dataset.copy).textContent);
    button.textContent = "Copied";
  });
}

// A part with data-live is replaced by the same part of its page, unless someone is at work in it.
const inUse = (part) => part.contains(document.activeElement) || part.contains(getSelection().anchorNode) && !getSelection().isCollapsed;
for (const part of document.querySelectorAll("[data-live]")) {
  const refresh = async () => {
    const response = document.hidden ? null : await fetch(part.dataset.live).catch(() => null);
    if (response?.ok) {
      const fresh = new DOMParser().parseFromString(await response.text(), "text/html").getElementById(part.id);
      if (fresh && fresh.innerHTML !== part.innerHTML && !inUse(part)) part.replaceChildren(...fresh.childNodes);
    }
    setTimeout(refresh, 2000);
  };
  setTimeout(refresh, 2000);
}
