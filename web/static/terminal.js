// Joins xterm.js to the visitor's shell. console/terminal_output.go and terminal_input.go describe the messages.

const { hutch, Terminal, FitAddon } = window;
const [holder, status, again, reader] = ["", "-status", "-again", "-reader"].map((part) => document.getElementById(`terminal${part}`));
const mostInput = 1 << 20;
const mostTries = 10;

const terminal = new Terminal({
  fontFamily: getComputedStyle(holder).getPropertyValue("--mono"),
  fontSize: 13,
  lineHeight: 1.15,
  scrollback: 5000,
  minimumContrastRatio: 4.5,
  theme: { background: "#121110", foreground: "#edebe7", cursor: "#f29d62", selectionBackground: "#57524a" },
});
const fit = new FitAddon.FitAddon();
terminal.loadAddon(fit);
// A sandbox's output makes no links (8), and doesn't reach the clipboard (52).
for (const code of [8, 52]) terminal.parser.registerOscHandler(code, () => true);
terminal.open(holder);
terminal.textarea.setAttribute("aria-describedby", "terminal-help");
fit.fit();
// Not at each step of a drag, as each size is an action and has the shell draw again.
let fitting;
new ResizeObserver(() => {
  clearTimeout(fitting);
  fitting = setTimeout(() => holder.clientWidth > 100 && fit.fit(), 100);
}).observe(holder);

let socket;
let process = "";
let offset = 0;
let tries = 0;
let attached = false;
// What is typed while there is no connection waits for one, so that no line loses its middle.
let unsent = [];
let replaying = 0;

function say(state, ...words) {
  status.dataset.state = state;
  status.replaceChildren(...words);
}

function offer(label, act) {
  Object.assign(again, { hidden: false, textContent: label, onclick: act });
}

function send(message, to = socket) {
  if (to?.readyState === WebSocket.OPEN) to.send(message instanceof Uint8Array ? message : JSON.stringify(message));
}

function type(bytes) {
  // The queries in a replay were answered before.
  if (status.dataset.state === "closed" || (replaying && bytes[0] === 0x1b)) return;
  const size = unsent.reduce((sum, earlier) => sum + earlier.length, bytes.length);
  if (size > mostInput) return say("refused", "That is over 1 MiB, and was not sent. Upload it as a file.");
  if (attached) send(bytes);
  else unsent.push(bytes);
}

function draw(data, from) {
  const head = new DataView(data);
  const replay = head.getUint8(8);
  const bytes = new Uint8Array(data, 9);
  offset = Number(head.getBigUint64(0));
  replaying += replay;
  terminal.write(bytes, () => {
    replaying -= replay;
    send({ drawn: bytes.length }, from);
  });
}

function startAgain() {
  [process, offset, tries, unsent] = ["", 0, 0, []];
  terminal.reset();
  connect();
  terminal.focus();
}

const notices = {
  attached(notice) {
    [process, attached, tries] = [notice.process, true, 0];
    say("connected", "Connected");
    for (const bytes of unsent.splice(0)) send(bytes);
  },
  waiting({ approval }) {
    const link = hutch.element("a", { href: hutch.url(`/approvals/${approval}`), target: "_blank" }, "Open the request");
    say("waiting", `A policy holds ${attached ? "what you typed" : "this terminal"} until a person approves. `, "approvals" in holder.dataset ? link : "");
  },
  decided: () => (attached ? say("connected", "Connected") : say("connecting", "Connecting…")),
  refused: ({ message }) => say("refused", message),
  ended({ message }) {
    say("closed", message);
    offer("Start a new shell", startAgain);
  },
  left({ message }) {
    say("closed", message);
    offer("Reload", () => location.reload());
  },
};

function connect() {
  const address = hutch.url(holder.dataset.url);
  address.protocol = address.protocol.replace("http", "ws");
  const size = { cols: terminal.cols, rows: terminal.rows };
  for (const [name, value] of Object.entries({ process, offset, ...size })) address.searchParams.set(name, value);
  again.hidden = true;
  say("connecting", process ? "Reconnecting…" : "Connecting…");
  const opened = (socket = Object.assign(new WebSocket(address), { binaryType: "arraybuffer" }));
  opened.onopen = () => (size.cols !== terminal.cols || size.rows !== terminal.rows) && send({ cols: terminal.cols, rows: terminal.rows });
  opened.onmessage = ({ data }) => {
    if (data instanceof ArrayBuffer) return draw(data, opened);
    const notice = JSON.parse(data);
    notices[notice.type]?.(notice);
  };
  opened.onclose = () => {
    if (socket !== opened) return;
    attached = false;
    if (status.dataset.state === "closed") return;
    if (++tries > mostTries) return notices.left({ message: "The terminal can't be reached. Your shell goes on." });
    say("connecting", "Reconnecting…");
    setTimeout(connect, Math.min(100 * 2 ** tries, 10000));
  };
}

const encoder = new TextEncoder();
terminal.onData((text) => type(encoder.encode(text)));
terminal.onBinary((text) => type(Uint8Array.from(text, (character) => character.charCodeAt(0))));
terminal.onResize(({ cols, rows }) => send({ cols, rows }));
terminal.onKey(({ key }) => key === "\r" && status.dataset.state === "refused" && say("connected", "Connected"));
terminal.attachCustomKeyEventHandler((event) => {
  const key = event.ctrlKey && !event.altKey && event.key.toLowerCase();
  // A terminal takes Ctrl+M for Enter, so nothing is lost.
  const leaves = key === "m";
  const copies = key === "c" && event.shiftKey;
  if (!leaves && !copies) return true;
  event.preventDefault();
  if (event.type === "keydown" && leaves) (again.hidden ? reader : again).focus();
  else if (event.type === "keydown" && terminal.hasSelection()) hutch.copy(terminal.getSelection());
  return false;
});

reader.onchange = () => {
  terminal.options.screenReaderMode = reader.checked;
  localStorage.setItem("screenReader", reader.checked ? "on" : "");
};
terminal.options.screenReaderMode = reader.checked = Boolean(localStorage.getItem("screenReader"));
connect();
terminal.focus();
