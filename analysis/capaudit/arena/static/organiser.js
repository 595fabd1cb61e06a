// Refreshes the organiser's page, preserving scroll position and focus.
const REFRESH_INTERVAL_MS = 10000;

const getElement = (id) => document.getElementById(id);
let latestRequestId = 0;

async function refreshPage() {
  const requestId = ++latestRequestId;
  const response = await fetch(location.href);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const [currentMain, newMain] = [document, page].map((root) => root.querySelector("main"));
  if (requestId !== latestRequestId || currentMain.innerHTML === newMain.innerHTML) return;
  const tables = [...currentMain.querySelectorAll(".scrollable")];
  const scrollOffsets = tables.map((table) => [table.id, table.scrollLeft]);
  const [top, focusedId] = [scrollY, document.activeElement.id];
  currentMain.replaceWith(newMain);
  getElement(focusedId)?.focus({ preventScroll: true });
  for (const [id, left] of scrollOffsets) getElement(id)?.scrollTo(left, 0);
  scrollTo(scrollX, top);
}

async function saveExclusion(checkbox) {
  const body = JSON.stringify({ voter: checkbox.id, excluded: checkbox.checked });
  const headers = { "Content-Type": "application/json" };
  const response = await fetch("voter", { method: "POST", headers, body }).catch(() => null);
  if (!response?.ok) {
    checkbox.checked = !checkbox.checked;
    throw new Error("not saved");
  }
  await refreshPage();
}

async function reportFailure(update) {
  getElement("error").textContent = await update.then(
    () => "",
    () => "The server is not responding, so these figures may be stale.",
  );
}

document.addEventListener("change", ({ target }) => {
  if (target.closest("main")) reportFailure(saveExclusion(target));
});

for (;;) {
  await new Promise((resolve) => setTimeout(resolve, REFRESH_INTERVAL_MS));
  if (!document.hidden && getElement("auto-refresh").checked) await reportFailure(refreshPage());
}
