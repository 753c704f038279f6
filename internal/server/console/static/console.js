// Keeps a page current: fetches it again, and swaps the [data-live] regions that
// the server now renders differently. Everything else works without this script.
"use strict";

const pause = document.getElementById("pause");
const stale = document.getElementById("stale");
const focusable = "a[href], button";
const rendered = new Map([...document.querySelectorAll("[data-live]")].map((region) => [region, region.innerHTML]));
let period = Number(document.body.dataset.refresh);
let paused = false;
let pressing = false;

// XMLHttpRequest parses a document without a string ever reaching an HTML sink.
function load() {
  return new Promise((resolve) => {
    const request = new XMLHttpRequest();
    request.open("GET", location.href);
    request.setRequestHeader("Mandat-Live", "1");
    request.responseType = "document";
    request.timeout = 10000;
    request.onloadend = () => resolve(request);
    request.send();
  });
}

// swap leaves alone what someone is clicking or copying, and keeps the focus on
// the control that does the same thing, and unfolded lists open.
function swap(region, fresh) {
  const selection = getSelection();
  const copying = !selection.isCollapsed && selection.containsNode(region, true);
  if (!fresh || fresh.innerHTML === rendered.get(region) || pressing || copying) return;
  const identity = (control) => [control.getAttribute("href"), control.className, control.value].join();
  const focused = region.contains(document.activeElement) && identity(document.activeElement);
  rendered.set(region, fresh.innerHTML);
  const unfolded = [...region.querySelectorAll("details")].map((list) => list.open);
  region.replaceChildren(...fresh.childNodes);
  region.querySelectorAll("details").forEach((list, i) => (list.open = unfolded[i] ?? list.open));
  [...region.querySelectorAll(focusable)].find((control) => identity(control) === focused)?.focus({ preventScroll: true });
}

async function refresh() {
  const began = performance.now();
  if (!paused && !document.hidden) {
    const { status, response: page } = await load();
    if (status === 401 || status === 403) return location.reload();
    stale.hidden = status === 200;
    if (status === 200 && !paused) {
      for (const region of rendered.keys()) swap(region, page.getElementById(region.id));
      document.title = page.title;
      period = Number(page.body.dataset.refresh);
    }
  }
  // The slower the authority, the less it is asked.
  if (period) setTimeout(refresh, period + Math.min(4 * (performance.now() - began), 2 * period));
}

if (period) {
  pause.hidden = false;
  pause.addEventListener("click", () => {
    paused = !paused;
    pause.textContent = paused ? "Paused" : "Live";
    pause.setAttribute("aria-pressed", paused);
  });
  for (const type of ["pointerdown", "pointerup", "pointercancel", "pointermove"]) {
    addEventListener(type, (event) => (pressing = event.buttons !== 0));
  }
  setTimeout(refresh, period);
}
