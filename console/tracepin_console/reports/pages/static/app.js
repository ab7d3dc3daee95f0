// Every page works without this. It adds the keys j and k, filters that apply at once, and live progress.

const REFRESH_MS = 1500;

function moveAmongRows(step) {
  const rows = [...document.querySelectorAll("[data-row]")];
  const at = rows.indexOf(document.activeElement);
  const row = rows[at < 0 ? 0 : at + step];
  if (row) row.focus();
  else if (at >= 0) document.querySelector(step > 0 ? "[rel=next]" : "[rel=prev]")?.click();
}

document.addEventListener("keydown", (event) => {
  const step = { j: 1, k: -1 }[event.key];
  const isTyping = event.target.matches("input:not([type=checkbox]), select, textarea");
  if (!step || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  const link = document.querySelector(`[data-key=${event.key}]`);
  if (link) link.click();
  else moveAmongRows(step);
});

document.addEventListener("change", (event) => {
  if (event.target.matches(".filters select")) event.target.form.submit();
});

async function refresh() {
  const shown = document.querySelector("main[data-live]");
  if (!shown) return;
  const response = document.hidden ? null : await fetch(location.href).catch(() => null);
  if (response?.ok) {
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
    if (!fresh.isEqualNode(shown)) {
      const focused = document.activeElement.getAttribute("href");
      shown.replaceWith(fresh);
      [...fresh.querySelectorAll("[data-row]")].find((row) => row.getAttribute("href") === focused)?.focus();
    }
  }
  setTimeout(refresh, REFRESH_MS);
}

setTimeout(refresh, REFRESH_MS);
