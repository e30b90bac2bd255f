// Follows a build's log. The lines come from the server, escaped as on any page.

const log = document.getElementById("log");
log.scrollTop = log.scrollHeight;

if (log.dataset.follow) {
  const source = new EventSource(hutch.url(log.dataset.follow));
  source.addEventListener("message", (event) => {
    // Someone who has scrolled up is reading.
    const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
    log.insertAdjacentHTML("beforeend", JSON.parse(event.data));
    if (atEnd) log.scrollTop = log.scrollHeight;
  });
  source.addEventListener("end", () => {
    source.close();
    delete log.dataset.follow;
    window.htmx?.trigger("#build", "refresh");
  });
}
