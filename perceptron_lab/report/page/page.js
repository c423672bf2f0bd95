// Places the views that Python makes: from the server in TensorBoard, or from those built into report.html.

const POLL_MS = 2000;
const BUSY_PAUSE = 4; // while a sweep trains, a poll waits so many times as long as it took
const RESIZE_PAUSE_MS = 150;
const PANEL_PX = 370; // the least room for a panel with its axis
const AXIS_PX = 88; // beside each panel
const WIDEST_PLOT_PX = 680;
const LOWEST_PLOT_PX = 230;
const HIGHEST_PLOT_PX = 380;
const HIGHEST_STACKED_PLOT_PX = 260; // where a chart has several rows
const PLOT_ASPECT = 0.55; // height over width
const SHARED_LEGEND_COLUMN_PX = 190;
const PANEL_LEGEND_COLUMN_PX = 105;
const EMBEDDING = { mode: "vega-lite", renderer: "svg", actions: false };

let fetchView; // a function from an address to its HTML
let chosenNames = []; // of the sweeps in view
let shownVersions = "";
let dialogHistory = []; // the addresses that the dialog has shown

const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const sweepNameOf = (listItem) => listItem.dataset.name;
const sweepAround = (element) => element.closest("[data-sweep]").dataset.sweep;
const formAddress = (form) => new URLSearchParams(new FormData(form));

// Getting views

async function fetchFromServer(address) {
  try {
    const response = await fetch(`view?${address}`);
    return await response.text();
  } catch {
    return '<p class="notice">TensorBoard does not answer.</p>';
  }
}

// Gives a function that looks an address up among the views that are packed in the element.
async function unpackViews(element) {
  const bytes = Uint8Array.from(atob(element.textContent), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const views = await new Response(stream).json();
  const viewsByKey = new Map();
  for (const [address, view] of Object.entries(views)) viewsByKey.set(keyOf(address), view);
  return (address) => viewsByKey.get(keyOf(address)) ?? views.missing;
}

// Python and the browser escape an address differently, but both spellings have the same key.
function keyOf(address) {
  return JSON.stringify([...new URLSearchParams(address)]);
}

// An address inside a sweep's view is short for that address in that sweep.
function fullAddress(element, address) {
  const sweep = new URLSearchParams({ sweep: sweepAround(element) });
  return `${sweep}&${address}`;
}

// Showing views

async function fill(element, address) {
  element.wantedAddress = address;
  const view = await fetchView(address);
  if (element.wantedAddress !== address) return; // a later choice has overtaken it
  for (const chart of all(".chart", element)) chart.embedded?.finalize();
  element.innerHTML = view;
  await Promise.all(all("figure", element).map(draw));
}

async function draw(figure) {
  const chart = one(".chart", figure);
  const spec = JSON.parse(one("script", figure).textContent);
  fitToWidth(spec, figure.clientWidth);
  chart.embedded?.finalize();
  chart.embedded = await window.vegaEmbed(chart, { ...spec, background: null }, EMBEDDING);
  chart.embedded.view.addEventListener("click", (_event, mark) => {
    if (mark?.datum?.opens) openInDialog(figure, mark.datum.opens);
  });
}

// Sets a chart's columns, and the sizes of its panels and legends.
function fitToWidth(spec, room) {
  const panels = spec.concat.length;
  const rows = Math.ceil(panels / columnsThatFit(room, PANEL_PX));
  spec.columns = Math.ceil(panels / rows);

  const width = Math.min(WIDEST_PLOT_PX, room / spec.columns - AXIS_PX);
  const highest = rows > 1 ? HIGHEST_STACKED_PLOT_PX : HIGHEST_PLOT_PX;
  const height = Math.min(PLOT_ASPECT * width, highest);
  spec.config.view.continuousWidth = width;
  spec.config.view.discreteWidth = width;
  spec.config.view.continuousHeight = Math.max(LOWEST_PLOT_PX, height);

  if (spec.resolve.scale.color === "shared") {
    spec.config.legend.columns = columnsThatFit(room, SHARED_LEGEND_COLUMN_PX);
  } else {
    spec.config.legend.columns = columnsThatFit(width, PANEL_LEGEND_COLUMN_PX);
  }
}

function columnsThatFit(room, columnWidth) {
  return Math.max(1, Math.floor(room / columnWidth));
}

// Shows the view that a form's choices address, in the element after the form.
function showChoice(form) {
  const isCurve = Boolean(form.elements.measure?.value.startsWith("curve"));
  const [, ...keySelects] = all("select", form);
  for (const select of keySelects) select.disabled = isCurve; // a curve is by epoch, whatever the keys
  return fill(form.nextElementSibling, fullAddress(form, formAddress(form)));
}

// The dialog

function openInDialog(origin, address) {
  const dialog = one("dialog");
  if (!dialog.open) dialogHistory = [];
  dialogHistory.push(fullAddress(origin, address));
  dialog.dataset.sweep = sweepAround(origin);
  moveTooltipTo(dialog); // or it would lie behind the dialog
  if (!dialog.open) dialog.showModal();
  showDetail();
}

function moveTooltipTo(parent) {
  parent.append(...all("#vg-tooltip-element"));
}

function showDetail() {
  one("#back").hidden = dialogHistory.length < 2;
  const detail = one("#detail");
  detail.textContent = "Loading…";
  detail.focus();
  fill(detail, dialogHistory.at(-1));
}

// Tables

function sortBy(heading) {
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.children) other.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";

  const column = heading.cellIndex;
  const body = heading.closest("table").tBodies[0];
  const rows = [...body.rows];
  rows.sort((a, b) => sign * compareCells(a.cells[column], b.cells[column]));
  body.append(...rows);
}

function compareCells(a, b) {
  if (a.dataset.value && b.dataset.value) return Number(a.dataset.value) - Number(b.dataset.value);
  return a.textContent.localeCompare(b.textContent, "en", { numeric: true });
}

// The list of sweeps

// Ticks the chosen sweeps that are still listed, or else the first, and gives their items.
function tickChosen() {
  const items = all("nav li");
  let ticked = items.filter((item) => chosenNames.includes(sweepNameOf(item)));
  if (ticked.length === 0) ticked = items.slice(0, 1);
  for (const item of items) one("input", item).checked = ticked.includes(item);
  chosenNames = ticked.map(sweepNameOf);
  return ticked;
}

// Shows the chosen sweeps, unless they are on show as they now are.
async function showChosen() {
  const ticked = tickChosen();
  const versions = JSON.stringify(ticked.map((item) => item.dataset));
  if (ticked.length === 0 || versions === shownVersions) return;
  shownVersions = versions;
  const address = new URLSearchParams(chosenNames.map((name) => ["sweep", name]));
  await showInMain(address.toString());
}

// Shows an opening view, and then the views inside it. A refresh keeps the reader's choices and place.
async function showInMain(address) {
  const main = one("main");
  const isRefresh = main.wantedAddress === address;
  const choices = isRefresh ? all("select", main).map(({ name, value }) => [name, value]) : [];
  main.style.minHeight = isRefresh ? `${main.offsetHeight}px` : "";
  await fill(main, address);
  for (const [name, value] of choices) {
    const select = one(`select[name=${name}]`, main);
    if (select) select.value = value;
  }
  for (const slot of all("[data-view]", main)) {
    if (!slot.isConnected) return; // another sweep has been chosen meanwhile
    if (slot.dataset.view) {
      await fill(slot, fullAddress(slot, slot.dataset.view));
    } else {
      await showChoice(slot.previousElementSibling);
    }
  }
  main.style.minHeight = "";
}

// Keeps the list and the chosen sweeps up to date.
async function poll(lastListing) {
  const began = performance.now();
  const listing = document.hidden && lastListing ? lastListing : await fetchView("list=");
  if (listing !== lastListing) showListing(listing);
  if (!one("dialog").open) await showChosen();

  let pause = POLL_MS;
  const isTraining = Boolean(one("nav li:has(:checked) mark"));
  if (isTraining) pause += BUSY_PAUSE * (performance.now() - began); // training needs the cores
  setTimeout(poll, pause, listing);
}

function showListing(listing) {
  const controls = () => all("nav input, nav button");
  const focused = controls().indexOf(document.activeElement);
  one("nav").innerHTML = listing;
  controls()[focused]?.focus();
}

// Events

function onClick({ target }) {
  const item = target.closest("nav li");
  if (item && target.closest("input, button")) {
    const ticked = target.matches("input") ? all("nav li:has(:checked)") : [item];
    chosenNames = ticked.map(sweepNameOf);
    showChosen();
  } else if (target.matches("button[data-opens]")) {
    openInDialog(target, target.dataset.opens);
  } else if (target.matches(".sort")) {
    sortBy(target.closest("th"));
  } else if (target.matches("#back")) {
    dialogHistory.pop();
    showDetail();
  }
}

function onChange({ target }) {
  if (target.matches("select")) showChoice(target.form);
}

function onSubmit(event) {
  const form = event.target;
  if (!form.matches("[data-opens]")) return;
  event.preventDefault();
  openInDialog(form, formAddress(form));
}

function redrawOnResize() {
  let drawnWidth = document.body.clientWidth;
  let timer;
  const redraw = () => all("main figure, dialog[open] figure").map(draw);
  const observer = new ResizeObserver(() => {
    const width = document.body.clientWidth; // 0 while the tab is hidden
    if (width === drawnWidth || width === 0) return;
    drawnWidth = width;
    clearTimeout(timer);
    timer = setTimeout(redraw, RESIZE_PAUSE_MS);
  });
  observer.observe(document.body);
}

function listen() {
  document.addEventListener("click", onClick);
  document.addEventListener("change", onChange);
  document.addEventListener("submit", onSubmit);
  one("dialog").addEventListener("close", () => moveTooltipTo(document.body));
  redrawOnResize();
}

// Starting

function setDark(isDark) {
  document.documentElement.classList.toggle("dark", isDark);
}

function followSystemTheme() {
  const prefersDark = matchMedia("(prefers-color-scheme: dark)");
  const apply = () => setDark(prefersDark.matches);
  prefersDark.addEventListener("change", apply);
  apply();
}

function followTensorBoardTheme() {
  const board = window.parent.document.body;
  const apply = () => setDark(board.classList.contains("dark-mode"));
  new MutationObserver(apply).observe(board, { attributeFilter: ["class"] });
  apply();
}

async function startInFile(packedViews) {
  followSystemTheme();
  fetchView = await unpackViews(packedViews);
  chosenNames = all("nav li").map(sweepNameOf);
  listen();
  await showChosen();
}

async function startInTensorBoard() {
  followTensorBoardTheme();
  fetchView = fetchFromServer;
  document.documentElement.lang = "en";
  const style = document.createElement("link");
  style.rel = "stylesheet";
  style.href = "page.css";
  document.head.append(style);
  const [shell] = await Promise.all([fetchView(""), import("./vega.js")]);
  document.body.innerHTML = shell;
  listen();
  await poll();
}

// TensorBoard calls this by its name, and so does report.html.
export async function render() {
  const packedViews = one("#built-in");
  await (packedViews ? startInFile(packedViews) : startInTensorBoard());
}
