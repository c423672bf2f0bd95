// Places the views that Python makes: from the server in TensorBoard, or from those built into report.html.

const POLL_MS = 2000;
const PANEL_PX = 370;
const AXIS_PX = 88; // beside each panel
const EMBEDDING = { mode: "vega-lite", renderer: "svg", actions: false };

const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const keyOf = (address) => JSON.stringify([...new URLSearchParams(address)]);

let fetchView; // from an address to its HTML
let chosen = []; // the names of the sweeps in view
let shownVersions = "";
let trail = []; // the addresses that the dialog has shown

async function fromServer(address) {
  try {
    return await (await fetch(`view?${address}`)).text();
  } catch {
    return '<p class="notice">TensorBoard does not answer.</p>';
  }
}

async function builtIn(element) {
  const bytes = Uint8Array.from(atob(element.textContent), (letter) => letter.charCodeAt(0));
  const views = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  const byKey = new Map(Object.entries(views).map(([address, view]) => [keyOf(address), view]));
  return (address) => byKey.get(keyOf(address)) ?? views.missing;
}

// An address inside a sweep's view is short for that address in that sweep.
function inSweep(element, address) {
  return `${new URLSearchParams({ sweep: element.closest("[data-sweep]").dataset.sweep })}&${address}`;
}

async function fill(element, address) {
  element.wanted = address;
  const view = await fetchView(address);
  if (element.wanted !== address) return; // a later choice has overtaken it
  for (const chart of all(".chart", element)) chart.drawn?.finalize();
  element.innerHTML = view;
  await Promise.all(all("figure", element).map(draw));
}

async function draw(figure) {
  const chart = one(".chart", figure);
  const spec = JSON.parse(one("script", figure).textContent);
  const room = figure.clientWidth;
  const rows = Math.ceil(spec.concat.length / Math.max(1, Math.floor(room / PANEL_PX)));
  spec.columns = Math.ceil(spec.concat.length / rows);
  const width = Math.min(680, room / spec.columns - AXIS_PX);
  Object.assign(spec.config.view, { continuousWidth: width, discreteWidth: width });
  spec.config.view.continuousHeight = Math.max(230, Math.min(0.55 * width, rows > 1 ? 260 : 380));
  const isShared = spec.resolve.scale.color === "shared";
  spec.config.legend.columns = Math.max(1, Math.floor(isShared ? room / 190 : width / 105));
  chart.drawn?.finalize();
  chart.drawn = await window.vegaEmbed(chart, { ...spec, background: null }, EMBEDDING);
  chart.drawn.view.addEventListener("click", (_, item) => item?.datum?.opens && open(figure, item.datum.opens));
}

function open(from, address) {
  const dialog = one("dialog");
  if (!dialog.open) trail = [];
  trail.push(inSweep(from, address));
  dialog.dataset.sweep = from.closest("[data-sweep]").dataset.sweep;
  dialog.append(...all("#vg-tooltip-element")); // or it would lie behind the dialog
  if (!dialog.open) dialog.showModal();
  showDetail();
}

function showDetail() {
  one("#back").hidden = trail.length < 2;
  one("#detail").textContent = "Loading…";
  one("#detail").focus();
  fill(one("#detail"), trail.at(-1));
}

// A form's choices are the address of the view after it. A curve is by epoch, whatever the keys.
function explore(form) {
  const isCurve = form.elements.measure?.value.startsWith("curve");
  for (const select of all("select", form).slice(1)) select.disabled = Boolean(isCurve);
  return fill(form.nextElementSibling, inSweep(form, new URLSearchParams(new FormData(form))));
}

function sortBy(heading) {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.children) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  const compare = (a, b) =>
    a.dataset.value && b.dataset.value
      ? Number(a.dataset.value) - Number(b.dataset.value)
      : a.textContent.localeCompare(b.textContent, "en", { numeric: true });
  const body = heading.closest("table").tBodies[0];
  body.append(...[...body.rows].sort((a, b) => sign * compare(a.cells[heading.cellIndex], b.cells[heading.cellIndex])));
}

// Shows the chosen sweeps, unless they are on show as they now are.
async function showChosen() {
  const items = all("nav li");
  chosen = chosen.filter((name) => items.some((item) => item.dataset.name === name));
  if (!chosen.length) chosen = items.slice(0, 1).map((item) => item.dataset.name);
  for (const item of items) one("input", item).checked = chosen.includes(item.dataset.name);
  const ticked = items.filter((item) => chosen.includes(item.dataset.name)).map((item) => item.dataset);
  const versions = JSON.stringify(ticked);
  if (versions === shownVersions || !ticked.length) return;
  shownVersions = versions;

  const main = one("main");
  const address = `${new URLSearchParams(ticked.map(({ name }) => ["sweep", name]))}`;
  const isRefresh = main.wanted === address;
  const choices = isRefresh ? all("select", main).map(({ name, value }) => [name, value]) : [];
  main.style.minHeight = isRefresh ? `${main.offsetHeight}px` : ""; // keeps the reader's place
  await fill(main, address);
  for (const [name, value] of choices) for (const select of all(`select[name=${name}]`, main)) select.value = value;
  for (const view of all("[data-view]", main)) {
    if (!view.isConnected) return;
    await (view.dataset.view ? fill(view, inSweep(view, view.dataset.view)) : explore(view.previousElementSibling));
  }
  main.style.minHeight = "";
}

async function poll(before) {
  const began = performance.now();
  const listing = document.hidden && before ? before : await fetchView("list=");
  if (listing !== before) {
    const focused = all("nav input, nav button").indexOf(document.activeElement);
    one("nav").innerHTML = listing;
    all("nav input, nav button")[focused]?.focus();
  }
  if (!one("dialog").open) await showChosen();
  const isBusy = all("nav li:has(:checked) mark").length;
  setTimeout(poll, POLL_MS + (isBusy ? 4 * (performance.now() - began) : 0), listing); // training needs the cores
}

function onClick({ target }) {
  const item = target.closest("nav li");
  if (item && target.closest("input, button")) {
    const ticked = target.matches("input") ? all("nav li:has(:checked)") : [item];
    chosen = ticked.map((each) => each.dataset.name);
    showChosen();
  } else if (target.matches("button[data-opens]")) {
    open(target, target.dataset.opens);
  } else if (target.matches(".sort")) {
    sortBy(target.closest("th"));
  } else if (target.matches("#back")) {
    trail.pop();
    showDetail();
  }
}

function listen() {
  document.addEventListener("click", onClick);
  document.addEventListener("change", ({ target }) => target.matches("select") && explore(target.form));
  document.addEventListener("submit", (event) => {
    if (!event.target.matches("[data-opens]")) return;
    event.preventDefault();
    open(event.target, new URLSearchParams(new FormData(event.target)));
  });
  one("dialog").addEventListener("close", () => document.body.append(...all("#vg-tooltip-element")));
  let [width, pending] = [document.body.clientWidth, 0];
  new ResizeObserver(() => {
    if (width === document.body.clientWidth || !document.body.clientWidth) return;
    width = document.body.clientWidth;
    clearTimeout(pending);
    pending = setTimeout(() => all("main figure, dialog[open] figure").map(draw), 150);
  }).observe(document.body);
}

function followTheme(board) {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const isDark = () => (board ? board.classList.contains("dark-mode") : system.matches);
  const apply = () => document.documentElement.classList.toggle("dark", isDark());
  system.addEventListener("change", apply);
  if (board) new MutationObserver(apply).observe(board, { attributeFilter: ["class"] });
  apply();
}

export async function render() {
  const views = one("#built-in");
  followTheme(!views && window.parent.document.body);
  fetchView = views ? await builtIn(views) : fromServer;
  if (views) {
    chosen = all("nav li").map((item) => item.dataset.name);
  } else {
    document.documentElement.lang = "en";
    document.head.append(Object.assign(document.createElement("link"), { rel: "stylesheet", href: "page.css" }));
    [document.body.innerHTML] = await Promise.all([fetchView(""), import("./vega.js")]);
  }
  listen();
  await (views ? showChosen() : poll());
}
