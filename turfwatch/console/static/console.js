// The server draws every page. This keeps the parts marked data-live fresh, and turns keys and buttons into API calls.

const REFRESH_MS = 3000;
const DONE = { confirm: "Confirmed", dismiss: "Dismissed", watch: "Watching", note: "Note saved", undo: "Undone" };
const LABELS = { confirm: "suspect", dismiss: "organic" };

const $ = (selector) => document.querySelector(selector);
const rows = () => [...document.querySelectorAll("#list .row")];
const current = () => $("#case") ?? $("#list .selected");

const drawn = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, part.innerHTML]));
const undoable = []; // The cases acted on from this list, the latest last.
let asked = 0;
let working = Promise.resolve();
let toastTimer;

// Keys are pressed faster than the server answers, and each must find the list as the one before left it.
function inTurn(work) {
  working = working.then(work).catch((error) => toast(`Not saved: ${error.message}`));
}

function select(row, show = true) {
  if (!row) return;
  $("#list .selected")?.classList.remove("selected");
  row.classList.add("selected");
  if (!show) return;
  row.querySelector("a.title").focus({ preventScroll: true });
  row.scrollIntoView({ block: "nearest" });
}

const rowOf = (id) => rows().find((row) => row.dataset.case === id);

function move(step) {
  const at = rows().indexOf($("#list .selected"));
  select(rows()[at < 0 ? 0 : at + step]);
}

async function refresh() {
  const mine = ++asked;
  const response = await fetch(location.href).catch(() => null);
  const text = await response?.text().catch(() => null);
  if (mine !== asked) return;
  if (response?.status === 401 || response?.status === 404) return location.reload();
  $("#offline").hidden = Boolean(response?.ok && text);
  if (!$("#offline").hidden) return;
  const fresh = new DOMParser().parseFromString(text, "text/html");
  const selected = $("#list .selected")?.dataset.case;
  document.title = fresh.title;
  for (const part of fresh.querySelectorAll("[data-live]")) {
    if (drawn.get(part.id) === part.innerHTML) continue;
    drawn.set(part.id, part.innerHTML);
    document.getElementById(part.id).replaceChildren(...part.childNodes);
  }
  select(rowOf(selected), false);
}

async function post(url, body) {
  const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(url, options).catch(() => Promise.reject(new Error("the console is not answering.")));
  if (!response.ok) throw new Error((await response.json()).error);
}

function toast(message, canUndo = false) {
  $("#toast span").textContent = message;
  $("#toast button").hidden = !canUndo;
  $("#toast").hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("#toast").hidden = true), 8000);
}

const record = (id, action, note) => post(`/api/v1/cases/${encodeURIComponent(id)}/actions`, { action, note });

async function act(action, note, target = current()) {
  if (!target) return toast("Choose a row first, with j or k.");
  const { case: id, kind } = target.dataset;
  const next = (target.nextElementSibling ?? target.previousElementSibling)?.dataset.case;
  await record(id, action, note);
  undoable.push(id);
  await refresh();
  select(action === "note" ? rowOf(id) : (rowOf(next) ?? rowOf(id)));
  const label = kind === "cascade" && LABELS[action];
  toast(label ? `${DONE[action]}, and labelled ${label}.` : `${DONE[action]}.`, true);
}

async function undo() {
  const id = $("#case")?.dataset.case ?? undoable.at(-1);
  if (!id) return toast("There is nothing to undo here. A case's own page can undo earlier decisions.");
  await record(id, "undo");
  undoable.pop();
  await refresh();
  select(rowOf(id));
  toast("Undone.");
}

function askForNote() {
  const target = current();
  if (!target) return toast("Choose a row first, with j or k.");
  const form = $("#note form");
  form.onsubmit = ({ submitter }) => {
    // The text stays in the box until it is stored, so that a failure does not lose it.
    if (submitter?.value === "cancel") form.reset();
    else inTurn(() => act("note", form.note.value, target).then(() => form.reset()));
  };
  $("#note").showModal();
}

const open = (row) => row?.querySelector("a.title").click();

const KEYS = {
  j: () => inTurn(() => move(1)),
  k: () => inTurn(() => move(-1)),
  c: () => inTurn(() => act("confirm")),
  d: () => inTurn(() => act("dismiss")),
  w: () => inTurn(() => act("watch")),
  u: () => inTurn(undo),
  n: askForNote,
  Enter: () => inTurn(() => open($("#list .selected"))),
  Escape: () => $("#case") && inTurn(() => location.assign(sessionStorage.list ?? "/")),
  "/": () => $("[name=q]")?.focus(),
  "?": () => $("#keys").showModal(),
};

function onKey(event) {
  const { key, target } = event;
  if (target.name === "note" && key === "Enter" && (event.ctrlKey || event.metaKey)) return target.form.requestSubmit();
  if (target.closest("#filters") && (key === "Enter" || key === "Escape")) {
    event.preventDefault();
    return inTurn(() => filter().then(() => (rows().length ? select(rows()[0]) : target.blur())));
  }
  const busy = target.closest("input, select, textarea") || $("dialog[open]") || $(":popover-open");
  const own = key === "Enter" && target.closest("a, button") && !target.matches("#list a.title");
  // A held key must not decide a whole queue.
  const held = event.repeat && !"jk".includes(key);
  if (busy || own || held || event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(KEYS, key)) return;
  event.preventDefault();
  KEYS[key]();
}

function filter() {
  const given = [...new FormData($("#filters"))].filter(([, value]) => value);
  history.replaceState(null, "", `/?${new URLSearchParams(given)}`);
  return refresh();
}

function start() {
  addEventListener("keydown", onKey);
  addEventListener("click", ({ target }) => {
    if (target.closest("[data-key]")) KEYS[target.closest("[data-key]").dataset.key]();
    else if (!target.closest("a") && getSelection().isCollapsed) open(target.closest("#list .row"));
  });
  addEventListener("focusin", ({ target }) => select(target.closest("#list .row"), false));
  let typing;
  $("#filters")?.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(() => inTurn(filter), 200);
  });
  if ($("#case")) sessionStorage.opened = $("#case").dataset.case;
  else {
    addEventListener("pagehide", () => (sessionStorage.list = location.href));
    select(rowOf(sessionStorage.opened) ?? rows()[0], false);
  }
  const poll = () => setTimeout(() => inTurn(() => refresh().finally(poll)), document.hidden ? 10 * REFRESH_MS : REFRESH_MS);
  poll();
  document.addEventListener("visibilitychange", () => document.hidden || inTurn(refresh));
}

$("#sign-in")?.addEventListener("submit", (event) => {
  event.preventDefault();
  post("/sign-in", { token: event.target.token.value }).then(() => location.reload(), (error) => toast(error.message));
});
if ($("#feed")) start();
