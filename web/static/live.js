// Has htmx refresh the parts with data-live without getting in anyone's way.

const focusable = "a[href], button, summary, [tabindex]";
const isLive = (event) => event.detail.requestConfig?.elt.matches("[data-live]");

let pressed = false;
document.addEventListener("pointerdown", () => (pressed = true));
for (const type of ["pointerup", "pointercancel", "contextmenu"]) document.addEventListener(type, () => setTimeout(() => (pressed = false)));
document.addEventListener("input", ({ target }) => (target.dataset.edited = ""));

function inUse(part) {
  const selection = getSelection();
  return (
    pressed ||
    document.querySelector("dialog[open]") ||
    part.querySelector("[data-edited], :is(input, select, textarea):focus, [aria-busy=true]") ||
    (!selection.isCollapsed && selection.containsNode(part, true))
  );
}

/** Names a control by what it does, so that focus never lands on another row's button. */
function identity(control) {
  const form = control.form ? [control.form.getAttribute("action"), ...new FormData(control.form).values()] : [];
  return JSON.stringify([control.tagName, control.closest("[id]").id, control.getAttribute("href"), control.dataset.copyText, form, control.textContent]);
}

function remember(part) {
  const focused = part.contains(document.activeElement) && identity(document.activeElement);
  const opened = new Map([...part.querySelectorAll("summary")].map((summary) => [identity(summary), summary.parentElement.open]));
  const scrolled = [...part.querySelectorAll("pre, .table")].map((box) => [box.scrollLeft, box.scrollTop]);
  return (fresh) => {
    for (const summary of fresh.querySelectorAll("summary")) summary.parentElement.open = opened.get(identity(summary)) ?? summary.parentElement.open;
    fresh.querySelectorAll("pre, .table").forEach((box, i) => scrolled[i] && box.scrollTo(...scrolled[i]));
    if (!focused) return;
    const same = [...fresh.querySelectorAll(focusable)].find((control) => identity(control) === focused);
    if (!same) fresh.tabIndex = -1;
    (same ?? fresh).focus({ preventScroll: true });
  };
}

// By the parts' ids: what the server last sent, and how to put things back after a swap.
const shown = new Map();
const restores = new Map();
for (const part of document.querySelectorAll("[data-live]")) shown.set(part.id, part.outerHTML);

const markStale = (part, reason) => part.matches(".live") && (reason ? (part.dataset.stale = reason) : delete part.dataset.stale);

document.addEventListener("htmx:beforeRequest", (event) => isLive(event) && document.hidden && event.preventDefault());
document.addEventListener("visibilitychange", () => document.querySelectorAll("[data-live]").forEach((part) => window.htmx?.trigger(part, "refresh")));
for (const type of ["htmx:sendError", "htmx:timeout"]) {
  document.addEventListener(type, (event) => markStale(event.target, "Hutch can't be reached, so this may be out of date. Trying again…"));
}

document.addEventListener("htmx:beforeSwap", (event) => {
  const { xhr, target: part, serverResponse } = event.detail;
  const arrived = new URL(xhr.responseURL);
  if (arrived.pathname.startsWith("/signin")) {
    event.preventDefault();
    if (arrived.searchParams.has("next")) arrived.searchParams.set("next", location.pathname + location.search);
    return location.assign(arrived);
  }
  if (!isLive(event)) return;
  const fresh = xhr.status === 200 && new DOMParser().parseFromString(serverResponse, "text/html").getElementById(part.id);
  markStale(part, fresh ? "" : "This could not be refreshed. Reload the page to see why.");
  if (!fresh || fresh.outerHTML === shown.get(part.id) || inUse(part)) return event.preventDefault();
  shown.set(part.id, fresh.outerHTML);
  restores.set(part.id, remember(part));
});

document.addEventListener("htmx:afterSwap", ({ target: part }) => {
  // htmx parses with scripting off, so these would hold real, hidden fields.
  for (const fallback of part.querySelectorAll("noscript")) fallback.remove();
  restores.get(part.id)?.(part);
  restores.delete(part.id);
  for (const mirror of document.querySelectorAll("[data-mirror]")) if (mirror.dataset.mirror === part.id) mirror.textContent = part.textContent;
});
