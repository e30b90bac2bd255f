// Uploads files into the folder that is shown, one after the other.

const { hutch } = window;
const [button, chosen, uploads] = ["upload", "chosen", "uploads"].map((id) => document.getElementById(id));
let queue = Promise.resolve();
let pending = 0;

// XMLHttpRequest, as fetch doesn't report an upload's progress.
function put(address, file, progress, cancel) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("PUT", address);
    request.responseType = "json";
    request.setRequestHeader("Accept", "application/json");
    request.upload.onprogress = ({ loaded, total }) => (progress.value = loaded / total);
    request.onload = () => {
      const { message = "sign in again", approval_id: held, remediation } = request.response ?? {};
      if (request.status === 204) resolve();
      else reject(new Error(held ? `${message}. ${remediation}` : message));
    };
    request.onerror = () => reject(new Error("the connection broke, or it is a folder"));
    request.onabort = () => reject(new Error("canceled"));
    cancel.onclick = () => request.abort();
    request.send(file);
  });
}

async function showListing() {
  const page = new DOMParser().parseFromString(await (await fetch(button.dataset.listing)).text(), "text/html");
  const fresh = page.getElementById("listing");
  // A parser that runs no scripts takes what is in these for real.
  for (const fallback of page.querySelectorAll("noscript")) fallback.remove();
  if (fresh) document.getElementById("listing").replaceWith(fresh);
}

function upload(file) {
  const name = file.name.replace(/[\p{Cc}\p{Cf}]/gu, "\ufffd");
  const progress = hutch.element("progress", { value: 0, ariaLabel: name });
  const cancel = hutch.element("button", { type: "button", className: "plain", ariaLabel: `Cancel ${name}`, onclick: () => row.remove() }, "Cancel");
  const row = hutch.element("li", {}, hutch.element("bdi", {}, name), progress, cancel);
  const finish = (className, text) => row.replaceChildren(row.firstChild, hutch.element("span", { className }, text));
  const address = hutch.url(button.dataset.url);
  address.searchParams.set("path", `${decodeURIComponent(button.dataset.dir)}/${file.name}`);
  uploads.append(row);
  pending++;
  queue = queue.then(async () => {
    try {
      const exists = row.isConnected && (await fetch(`${address}&exists`, { headers: { Accept: "application/json" } })).status === 204;
      if (exists && !(await hutch.confirm(`Replace this file? ${name} is already in this folder.`, { label: "Replace" }))) row.remove();
      if (!row.isConnected) return;
      await put(address, file, progress, cancel);
      finish("good", "Uploaded");
    } catch (error) {
      finish("bad", `Not uploaded: ${error.message}`);
    } finally {
      if (--pending === 0) await showListing().catch(() => hutch.notify("Reload the page to see the folder as it is now.", "bad"));
    }
  });
}

if (button) {
  button.onclick = () => chosen.click();
  chosen.onchange = () => {
    [...chosen.files].forEach(upload);
    chosen.value = "";
  };
  document.addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
  document.addEventListener("drop", (event) => {
    if (event.dataTransfer.files.length) event.preventDefault();
    [...event.dataTransfer.files].forEach(upload);
  });
  window.addEventListener("beforeunload", (event) => pending && event.preventDefault());
}
