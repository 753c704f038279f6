// Keeps a page current: fetches it again, and swaps the [data-live] regions that
// the server now renders differently. Everything else works without this script.
//
// A region is held back while its swap would disturb someone. A line then says so,
// and tells what the fresh page has in [data-news], such as a denial.
"use strict";

const [pause, stale, ended, held] = ["pause", "stale", "ended", "held"].map((id) => document.getElementById(id));
const all = (root, selector) => [...root.querySelectorAll(selector)];
const fields = "input:not([type=hidden]), select, textarea";
const entered = (region) => JSON.stringify(all(region, fields).map((field) => [field.value, field.checked]));
const rendered = new Map(all(document, "[data-live]").map((region) => [region, { html: region.innerHTML, entered: entered(region) }]));
let period = Number(document.body.dataset.refresh);
let paused = false;
let typed = false;
let pointer = { timeStamp: -Infinity }; // its last event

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

// controls maps what each control would do to that control, so that it can be found in a fresh region.
function controls(root) {
  const found = new Map();
  for (const control of all(root, `a[href], button, summary, [tabindex], ${fields}`)) {
    if (control.closest("[hidden]")) continue;
    const about = control.form ? all(control.closest("form, [data-live]"), "[type=hidden]:not([name=token])").map((field) => field.value) : [];
    let key = [control.tagName, control.className, control.getAttribute("href"), control.name, control.getAttribute("value"), about].join();
    while (found.has(key)) key += "+";
    found.set(key, control);
  }
  return found;
}

// aimedAt returns where the controls are that must not move: all in sight while
// the pointer travels over the content, and those of its row once it rests.
function aimedAt() {
  const travelling = performance.now() - pointer.timeStamp < 1500 && pointer.target.closest?.("main");
  const under = (control) => pointer.pointerType !== "touch" && control.closest(":is(a, button, summary, label, tr, li):hover");
  return [...controls(document)]
    .map(([key, control]) => ({ key, under: under(control), box: control.getBoundingClientRect() }))
    .filter(({ under, box }) => box.width && (under || (travelling && box.bottom > 0 && box.top < innerHeight)));
}

// wouldMove tries a copy in the region's place, and takes it out before anything is painted.
function wouldMove(region, fresh, aimed) {
  const [copy, scrolled] = [fresh.cloneNode(true), scrollY];
  for (const radio of all(copy, "[type=radio]")) radio.setAttribute("form", ""); // or it would untick the real one
  region.after(copy);
  region.hidden = true;
  const then = controls(document);
  const moved = aimed.some(({ key, box }) => {
    const next = then.get(key)?.getBoundingClientRect();
    return !next || Math.abs(next.top - box.top) > 1 || Math.abs(next.left - box.left) > box.width / 4;
  });
  copy.remove();
  region.hidden = false;
  if (scrollY !== scrolled) scrollTo(scrollX, scrolled);
  return moved;
}

// swap reports whether the region is current.
function swap(region, fresh, aimed) {
  const [last, html] = [rendered.get(region), fresh?.innerHTML];
  if (!fresh || html === last.html) return true;
  // A touch becomes a click only after the finger has left.
  const pressing = pointer.buttons || (pointer.type === "pointerup" && performance.now() - pointer.timeStamp < 500);
  const copying = !getSelection().isCollapsed && getSelection().containsNode(region, true);
  const typing = entered(region) !== last.entered || region.querySelector(`:is(${fields}):focus`);
  if (pressing || copying || typing) return false;
  const next = controls(fresh);
  let focused;
  for (const [key, control] of controls(region)) {
    if (control.tagName === "SUMMARY" && next.has(key)) next.get(key).parentNode.open = control.parentNode.open;
    if (control === document.activeElement && !(focused = next.get(key)) && control.matches(":focus-visible")) return false;
  }
  if (aimed.length && wouldMove(region, fresh, aimed)) return false;
  region.replaceChildren(...fresh.childNodes);
  rendered.set(region, { html, entered: entered(region) });
  focused?.focus({ preventScroll: true });
  return true;
}

function update(page) {
  const news = all(page, "[data-news]").map((item) => item.textContent.trim()).join(" ");
  const aimed = aimedAt();
  // After a new sign-in in another tab, the forms here work again, if it is the same person's.
  const [token, who] = [page.querySelector("[name=token]").value, (root) => root.querySelector(".who")?.innerHTML];
  if (who(page) === who(document)) for (const field of all(document, "[name=token]")) field.value = token;
  held.hidden = [...rendered.keys()].map((region) => swap(region, page.getElementById(region.id), aimed)).every(Boolean);
  if (held.firstElementChild.textContent !== news) held.firstElementChild.textContent = news;
  document.title = page.title;
  period = Number(page.body.dataset.refresh) || (held.hidden ? 0 : period);
}

async function refresh() {
  const began = performance.now();
  if (!paused && !document.hidden) {
    const { status, response: page } = await load();
    const refused = [401, 403, 404].includes(status);
    if (refused && !typed) return location.reload();
    ended.hidden = !refused;
    const fresh = status === 200 && !!page?.querySelector("[name=token]"); // and not a proxy's own page
    stale.hidden = refused || fresh;
    if (!fresh) held.hidden = true;
    else if (!paused) update(page);
  }
  // The slower the authority, the less it is asked.
  if (period) setTimeout(refresh, period + Math.min(4 * (performance.now() - began), 2 * period));
}

// The second click of a double click must not press what the next page has in that place.
let clicked = false;
addEventListener("click", (event) => (clicked ||= event.detail < 2) || event.preventDefault());

if (period) {
  pause.hidden = false;
  pause.addEventListener("click", () => {
    paused = !paused;
    pause.textContent = paused ? "Paused" : "Live";
    pause.setAttribute("aria-pressed", paused);
  });
  for (const type of ["pointerdown", "pointerup", "pointercancel", "pointermove"]) addEventListener(type, (event) => (pointer = event));
  addEventListener("input", (event) => (typed ||= event.target.form?.method === "post"));
  setTimeout(refresh, period);
}
