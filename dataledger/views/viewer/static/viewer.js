// What every page of the viewer does in the browser: share its address, and follow live runs.
(() => {
  const POLL_MILLISECONDS = 2000;

  const share = document.getElementById("share");
  share.addEventListener("click", async () => {
    const address = new URL(location);
    address.searchParams.set("token", share.dataset.token);
    const shown = document.getElementById("shared");
    Object.assign(shown, { value: address, hidden: false });
    shown.select();
    const isCopied = await navigator.clipboard?.writeText(address).then(() => true, () => false);
    share.textContent = isCopied ? "Link copied" : "Copy this link";
  });

  // Ticking a run puts it in the address, so that a reload or a shared link keeps it.
  document.addEventListener("change", ({ target }) => {
    if (target.name !== "run") return;
    const address = new URL(location);
    const others = address.searchParams.getAll("run").filter((run) => run !== target.value);
    address.searchParams.delete("run");
    for (const run of target.checked ? [...others, target.value] : others) address.searchParams.append("run", run);
    history.replaceState(null, "", address);
  });

  const served = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, part.innerHTML]));

  function replace(part, fresh) {
    const controls = () => [...part.querySelectorAll("a, button, input, summary, [tabindex]")];
    const focused = controls().indexOf(document.activeElement);
    served.set(part.id, fresh.innerHTML);
    part.replaceChildren(...fresh.childNodes);
    controls()[focused]?.focus({ preventScroll: true });
  }

  // Returns whether there is more to follow. A failure is shown, and tried again.
  async function refresh() {
    const address = location.href;
    const text = await fetch(address).then((answer) => (answer.ok ? answer.text() : null)).catch(() => null);
    document.getElementById("offline").hidden = text !== null;
    if (text === null || address !== location.href) return true;
    const page = new DOMParser().parseFromString(text, "text/html");
    for (const part of document.querySelectorAll("[data-live]")) {
      const fresh = page.getElementById(part.id);
      if (fresh && fresh.innerHTML !== served.get(part.id)) replace(part, fresh);
    }
    for (const figure of page.querySelectorAll("figure.chart")) window.showChart(figure);
    return Boolean(page.querySelector("[data-live]"));
  }

  async function follow() {
    if (document.hidden || (await refresh())) setTimeout(follow, POLL_MILLISECONDS);
  }

  if (served.size) setTimeout(follow, POLL_MILLISECONDS);
})();
