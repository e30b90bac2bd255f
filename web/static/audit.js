// Follows the audit trail. The rows come from the server, escaped as on any page.

const follow = document.querySelector("[data-tail]");
const rows = document.getElementById("live-records");
const mostRows = 500;
let source = null;

const stop = () => {
  source.close();
  source = null;
  follow.textContent = "Follow live";
};

follow.hidden = false;
follow.addEventListener("click", () => {
  if (source) return stop();
  const url = new URL(follow.dataset.tail, location.href);
  source = new EventSource(url);
  follow.textContent = "Stop following";
  source.addEventListener("message", (event) => {
    rows.insertAdjacentHTML("afterbegin", JSON.parse(event.data));
    while (rows.children.length > mostRows) rows.lastElementChild.remove();
    url.searchParams.set("after", event.lastEventId);
    follow.dataset.tail = url;
  });
  source.addEventListener("error", () => source.readyState === EventSource.CLOSED && stop());
});
