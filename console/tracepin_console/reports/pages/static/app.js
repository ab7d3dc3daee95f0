// Every page works without this. It adds the keys j and k, filters that apply at once, and live progress.

const REFRESH_MS = 1500;
const PATIENCE_MS = 10000;

const allRows = () => [...document.querySelectorAll("[data-row]")];

function focusRow(address) {
  allRows().find((row) => row.getAttribute("href") === address)?.focus();
}

function moveAmongRows(step) {
  const rows = allRows();
  const at = rows.indexOf(document.activeElement);
  const row = rows[at < 0 ? 0 : at + step];
  const otherPage = document.querySelector(step > 0 ? "[rel=next]" : "[rel=prev]");
  if (row) row.focus();
  else if (otherPage) {
    leaveFrom(rows[at]);
    location.href = otherPage.href + (step > 0 ? "#first" : "#last");
  }
}

document.addEventListener("keydown", (event) => {
  const step = { j: 1, k: -1 }[event.key];
  const isTyping = event.target.matches("input:not([type=checkbox]), select, textarea");
  if (!step || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const link = document.querySelector(`[data-key=${event.key}]`);
  if (link) link.click();
  else moveAmongRows(step);
});

// The row that was left is kept in the history, so that Back returns to it.
function leaveFrom(row) {
  if (row) history.replaceState({ row: row.getAttribute("href") }, "");
}

document.addEventListener("click", (event) => leaveFrom(event.target.closest("[data-row]")));

addEventListener("pageshow", () => {
  document.querySelector(".filters")?.reset();
  if (history.state?.row) focusRow(history.state.row);
  else if (location.hash === "#first") allRows().at(0)?.focus();
  else if (location.hash === "#last") allRows().at(-1)?.focus();
});

document.addEventListener("change", (event) => {
  if (event.target.matches(".filters select")) event.target.form.submit();
});

let freshAt = new Date();

function sayStale(why) {
  const notice = document.querySelector("#stale") ?? document.createElement("p");
  Object.assign(notice, { id: "stale", className: "notice", role: "alert" });
  notice.textContent = `This page has not been updated since ${freshAt.toLocaleTimeString()}. ${why}`;
  document.querySelector("main").prepend(notice);
}

async function update(shown) {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
  if (!response.ok) return sayStale("Reload it to see why; you may have to sign in again.");
  freshAt = new Date();
  if (fresh.isEqualNode(shown)) return;
  const focused = document.activeElement.getAttribute("href");
  shown.replaceWith(fresh);
  focusRow(focused);
}

async function refresh() {
  const shown = document.querySelector("main[data-live]");
  if (!shown) return;
  if (!document.hidden) await update(shown).catch(() => sayStale("The server does not answer; the page keeps trying."));
  setTimeout(refresh, REFRESH_MS);
}

setTimeout(refresh, REFRESH_MS);
