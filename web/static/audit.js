// Follows the audit trail. The rows come from the server, escaped as on any page.

const follow = document.querySelector("[data-tail]");
const rows = document.querySelector("#records tbody");
const mostRows = 500;
let source = null;

const stop = () => {
  source.close();
  source = null;
  follow.textContent = "Follow live";
};

follow?.addEventListener("click", () => {
  if (source) return stop();
  const url = hutch.url(follow.dataset.tail);
  source = new EventSource(url);
  follow.textContent = "Stop following";
  source.addEventListener("message", (event) => {
    const html = JSON.parse(event.data);
    if (html) document.getElementById("no-records")?.remove();
    rows.insertAdjacentHTML("afterbegin", html);
    while (rows.children.length > mostRows) rows.lastElementChild.remove();
    url.searchParams.set("after", event.lastEventId);
    follow.dataset.tail = url;
  });
  source.addEventListener("error", () => {
    if (source.readyState !== EventSource.CLOSED) return;
    stop();
    hutch.notify("The trail can't be followed any more. Reload the page to see why.", "bad");
  });
});
