// What every page shares. All of it is a convenience: pages work without.

const place = document.body.dataset.place;
const root = document.documentElement;

/** Makes an element. Children that are strings stay text. */
function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Returns an address that acts in this tab's org and project. */
function url(path) {
  const address = new URL(path, location.href);
  if (place && !address.searchParams.has("in")) address.searchParams.set("in", place);
  return address;
}

const plainFetch = window.fetch;
window.fetch = (input, init) => {
  const request = new Request(input, init);
  if (place && !request.headers.has("Hutch-Place")) request.headers.set("Hutch-Place", place);
  return plainFetch(request);
};
document.addEventListener("htmx:configRequest", (event) => place && (event.detail.headers["Hutch-Place"] = place));
document.addEventListener("formdata", (event) => place && !event.formData.has("in") && event.formData.set("in", place), true);

// Another tab may have switched since this one opened, so a link then names the place too.
const shared = (key, value) => {
  try {
    return value === undefined ? localStorage.getItem(key) : localStorage.setItem(key, value);
  } catch {
    return null;
  }
};
if (place) shared("place", place);
for (const type of ["click", "auxclick", "contextmenu"]) {
  document.addEventListener(type, (event) => {
    const link = event.target.closest?.("a[href^='/']");
    if (link?.origin === location.origin && place && shared("place") !== place) link.href = url(link.href);
  });
}

function notify(message, tone = "") {
  const toast = element("p", { className: `toast ${tone}` }, message);
  document.getElementById("toasts").append(toast);
  setTimeout(() => toast.remove(), tone === "bad" ? 10000 : 3000);
}

/** Asks a question in a dialog. With a name, the answer is yes only once that has been typed. */
function confirm(question, { label = "Confirm", name = "", danger = true } = {}) {
  const [, title, rest] = question.match(/^(.*?\?)\s+(.*)$/s) ?? [null, question, ""];
  const yes = element("button", { className: danger ? "danger" : "", value: "yes", disabled: Boolean(name) }, label);
  const no = element("button", { type: "button", className: "quiet", autofocus: !name, onclick: () => dialog.close() }, "Cancel");
  const form = element("form", { method: "dialog" }, element("h2", { id: "confirm-title" }, title), element("p", { id: "confirm-text" }, rest));
  if (name) {
    const clean = (text) => text.trim().toLowerCase();
    const typed = element("input", { id: "confirm-name", autocomplete: "off", autocapitalize: "off", spellcheck: false });
    typed.oninput = () => (yes.disabled = clean(typed.value) !== clean(name));
    const prompt = element("label", { htmlFor: typed.id }, "Type ", element("code", {}, name), " to confirm");
    form.append(element("div", { className: "field" }, prompt, typed));
  }
  form.append(element("div", { className: "buttons" }, no, yes));
  const dialog = element("dialog", { id: "confirm" }, form);
  dialog.setAttribute("role", "alertdialog");
  dialog.setAttribute("aria-labelledby", "confirm-title");
  dialog.setAttribute("aria-describedby", "confirm-text");
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}

let confirmed = null;
document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  const asker = submitter?.dataset.confirm ? submitter : form;
  if (!asker.dataset.confirm || confirmed === form) return;
  event.preventDefault();
  event.stopImmediatePropagation();
  const options = { label: submitter?.textContent.trim() || undefined, name: asker.dataset.confirmName, danger: submitter?.matches(".danger") };
  if (!(await confirm(asker.dataset.confirm, options))) return;
  confirmed = form;
  form.requestSubmit(submitter);
  confirmed = null;
}, true);

// A second click while the first is on its way would act twice.
window.addEventListener("submit", (event) => {
  const form = event.target;
  if (event.defaultPrevented || form.getAttribute("method") !== "post") return;
  if (form.ariaBusy) return event.preventDefault();
  form.ariaBusy = "true";
  // The answer may be a download, which leaves the page as it is.
  setTimeout(() => (form.ariaBusy = null), 4000);
});

async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    // Browsers have no navigator.clipboard on plain http.
    const focused = document.activeElement;
    const holder = element("textarea", { value: text, className: "sr-only", readOnly: true });
    focused.after(holder);
    holder.select();
    const copied = document.execCommand("copy");
    holder.remove();
    focused.focus();
    if (!copied) return notify("The browser refused to copy. Select the text instead.", "bad");
  }
  notify("Copied");
}

function showTheme() {
  for (const button of document.querySelectorAll("[data-theme-choice]")) button.ariaPressed = button.dataset.themeChoice === root.dataset.theme;
}

document.addEventListener("click", ({ target }) => {
  const data = target.closest("[data-copy], [data-copy-text], [data-theme-choice]")?.dataset ?? {};
  if (data.copy || data.copyText) copy(data.copyText ?? document.getElementById(data.copy).textContent);
  if (data.themeChoice) {
    shared("theme", (root.dataset.theme = data.themeChoice));
    showTheme();
  }
  for (const menu of document.querySelectorAll("details.menu[open]")) menu.open = menu.contains(target);
});
document.addEventListener("focusin", ({ target }) => {
  for (const menu of document.querySelectorAll("details.menu[open]")) menu.open = menu.contains(target) || target.contains(menu);
});
document.addEventListener("keydown", (event) => {
  const menu = event.key === "Escape" && document.querySelector("details.menu[open]");
  if (!menu) return;
  event.preventDefault();
  menu.open = false;
  menu.querySelector("summary").focus();
});

const words = new Intl.RelativeTimeFormat("en");
function showTimes() {
  for (const time of document.querySelectorAll("time[data-relative]")) {
    const seconds = (new Date(time.dateTime) - Date.now()) / 1000;
    const away = Math.abs(seconds);
    if (away >= 30 * 86400) continue;
    const [unit, length] = away < 3570 ? ["minute", 60] : away < 84600 ? ["hour", 3600] : ["day", 86400];
    const soon = time.textContent.startsWith("in ") && seconds > 0 ? "in under a minute" : "just now";
    const text = away < 60 ? soon : words.format(Math.round(seconds / length), unit);
    if (time.textContent !== text) time.textContent = text;
  }
}

setInterval(showTimes, 15000);
showTheme();
// Not scrollIntoView, which would also move where the first Tab starts from.
for (const current of document.querySelectorAll(".tabs [aria-current], #sidebar nav [aria-current]")) {
  const [box, list] = [current.getBoundingClientRect(), current.parentElement.getBoundingClientRect()];
  current.parentElement.scrollBy(Math.max(0, box.right + 40 - list.right), Math.max(0, box.bottom - list.bottom));
}
window.hutch = { place, url, element, notify, confirm, copy };
