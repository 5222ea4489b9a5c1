// While a run is live, its page takes its changing part from the server every two seconds.
async function follow() {
  const shown = document.querySelector("[data-live]");
  if (!shown) return;
  if (!document.hidden) {
    const response = await fetch(location.href).catch(() => null);
    if (!response?.ok) return;
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    shown.replaceWith(page.getElementById(shown.id));
  }
  setTimeout(follow, 2000);
}
setTimeout(follow, 2000);
