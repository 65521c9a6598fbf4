// Keeps the page up to date and sends its actions. The server has escaped all text; nothing here builds HTML.
import { drawPlots } from "./plots.js";

const REFRESH_MS = 2000;
const main = document.querySelector("main");
const liveButton = document.getElementById("live");
const isLive = () => main.hasAttribute("data-live") && liveButton.getAttribute("aria-pressed") === "true";
// fetch refuses an address that holds a password.
const address = (path) => new URL(path, location.origin + location.pathname + location.search);
let latestRefresh = 0;

async function refresh() {
  const number = ++latestRefresh;
  let page = null;
  try {
    const response = await fetch(address(""), { signal: AbortSignal.timeout(15000) });
    page = new DOMParser().parseFromString(await response.text(), "text/html");
  } catch {
    // The button says so, below.
  }
  if (number !== latestRefresh) return;
  const isAnswer = Boolean(page?.getElementById("sections"));
  document.body.classList.toggle("stale", !isAnswer);
  liveButton.textContent = isAnswer ? "Live" : "No answer";
  if (!isAnswer) return;
  const callbacks = { beforeNodeMorphed: (old, fresh) => !(old.dataset?.keep === "" && fresh.dataset?.keep === "") };
  for (const part of ["main", "#sections"]) {
    const fresh = [...page.querySelector(part).childNodes];
    Idiomorph.morph(document.querySelector(part), fresh, { morphStyle: "innerHTML", callbacks });
  }
  drawPlots();
}

async function keepRefreshing() {
  const isSelecting = !getSelection().isCollapsed;
  try {
    if (isLive() && !document.hidden && !isSelecting) await refresh();
  } finally {
    setTimeout(keepRefreshing, REFRESH_MS);
  }
}

function confirmed(question, label) {
  const dialog = document.getElementById("confirmation");
  dialog.querySelector("p").textContent = question;
  dialog.querySelector(".primary").textContent = label;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}

let toastTimer;
function toast(text, isError = false) {
  const output = document.getElementById("toast");
  output.textContent = text;
  output.classList.toggle("failed", isError);
  output.hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (output.hidden = true), isError ? 12000 : 5000);
}

let isActing = false; // a double click must not fire twice
async function act(name, body, showError) {
  if (isActing) return;
  isActing = true;
  try {
    const headers = { "Content-Type": "application/json" };
    const response = await fetch(address(`actions/${name}`), { method: "POST", headers, body });
    if (!response.ok) throw new Error(await response.text());
    const done = await response.json();
    if (done.task_id) {
      location.assign(address(`task?id=${done.task_id}`));
      return;
    }
    toast(done.message);
    await refresh();
  } catch (error) {
    showError(error instanceof TypeError ? "Rose did not answer, so this may or may not have happened." : error.message);
  }
  isActing = false;
}

document.addEventListener("click", async ({ target }) => {
  const button = target.closest("button[data-action]");
  if (!button) return;
  const { action, body, confirm } = button.dataset; // now, before a refresh can give the button to another row
  if (!confirm || (await confirmed(confirm, button.textContent))) await act(action, body, (text) => toast(text, true));
});

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.dataset.action) return;
  event.preventDefault();
  await act(form.dataset.action, JSON.stringify(Object.fromEntries(new FormData(form))), (text) => {
    Object.assign(form.querySelector("[role=alert]"), { textContent: text, hidden: false });
  });
});

addEventListener("pageshow", () => (isActing = false)); // back from the task that an action led to
liveButton.hidden = !main.hasAttribute("data-live");
liveButton.addEventListener("click", () => liveButton.setAttribute("aria-pressed", String(!isLive())));
drawPlots();
setTimeout(keepRefreshing, REFRESH_MS);
