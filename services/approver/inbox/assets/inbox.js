// The pages work without this script. It adds clocks, live updates, keys and passkeys.

const one = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
document.documentElement.classList.add("scripted");

// Clocks. The gateway's decides when a call expires, so a wrong one here is corrected.

let drift = 0;
const relative = new Intl.RelativeTimeFormat("en");
const clock = new Intl.DateTimeFormat(undefined, { day: "numeric", month: "short", hour: "numeric", minute: "2-digit", second: "2-digit", timeZoneName: "short" });

function ago(seconds) {
  for (const [unit, size] of [["day", 86400], ["hour", 3600], ["minute", 60]]) {
    if (seconds >= size) return relative.format(-Math.floor(seconds / size), unit);
  }
  return "just now";
}

function left(seconds) {
  if (seconds <= 0) return "expired";
  if (seconds >= 3600) return `${Math.floor(seconds / 3600)} h ${Math.floor((seconds % 3600) / 60)} min left`;
  return seconds >= 120 ? `${Math.floor(seconds / 60)} min left` : `${seconds} s left`;
}

function tick() {
  for (const time of all("time")) {
    const at = new Date(time.dateTime);
    const ahead = Math.round((at - Date.now() - drift) / 1000);
    const words = { clock: () => clock.format(at), ago: () => ago(-ahead), left: () => left(ahead) }[time.dataset.as]();
    if (time.textContent !== words) time.textContent = words;
    time.title ||= at.toLocaleString();
    time.classList.toggle("soon", time.dataset.as === "left" && ahead < 120);
  }
}
setInterval(tick, 1000);

// What a tab remembers, for one person: their selection, and the reasons that they have begun to type.

const slot = (name) => `${document.body.dataset.viewer} ${name}`;

function recall(name) {
  try {
    return sessionStorage.getItem(slot(name)) ?? "";
  } catch {
    return ""; // The browser allows no storage.
  }
}

function remember(name, value) {
  try {
    if (value) sessionStorage.setItem(slot(name), value);
    else sessionStorage.removeItem(slot(name));
  } catch {
    // It then lasts as long as the page.
  }
}

addEventListener("input", ({ target }) => target.dataset.draft && remember(target.dataset.draft, target.value));

// A selection is a set of calls, whichever rows are on the page.

const maxPicks = 100;
let selection = new Set();
const picks = () => all("#picks [type=checkbox][name=pick]:enabled");

function showSelection() {
  for (const ended of all("[data-over]")) selection.delete(ended.dataset.over);
  remember("selection", [...selection].join(" "));
  if (!one("#picks")) return;
  for (const pick of all("#picks [type=checkbox][name=pick]")) pick.checked = selection.has(pick.value);
  const here = picks().filter((pick) => pick.checked).length;
  const elsewhere = selection.size > here ? `, ${selection.size - here} not shown` : "";
  const words = selection.size ? `${selection.size} selected${elsewhere}${selection.size === maxPicks ? " (the limit)" : ""}` : "";
  if (one("#count").textContent !== words) one("#count").textContent = words;
  if (one("#all")) Object.assign(one("#all"), { checked: here > 0 && here === picks().length, indeterminate: here > 0 && here < picks().length });
}

function select(chosen, on) {
  for (const { value } of chosen) {
    if (!on) selection.delete(value);
    else if (selection.size < maxPicks) selection.add(value);
  }
  showSelection();
}

addEventListener("formdata", ({ target, formData }) => {
  if (target.id !== "picks") return;
  formData.delete("pick");
  for (const id of selection) formData.append("pick", id);
});

// A plan's totals and step-up follow the steps that are ticked to be left out.

function leaveOut() {
  const main = one("main");
  const address = new URL(main.dataset.source, location);
  address.searchParams.delete("out");
  for (const box of all("[name=out]:checked")) address.searchParams.append("out", box.value);
  history.replaceState(null, "", address);
  main.dataset.source = address;
  check();
}

addEventListener("change", ({ target }) => {
  if (target.id === "all") select(picks(), target.checked);
  else if (target.name === "pick") select([target], target.checked);
  else if (target.name === "out") leaveOut();
});

addEventListener("click", async ({ target }) => {
  if (target.id === "clear") selection.clear();
  else if (target.id === "notify") await Notification.requestPermission();
  else return;
  dress();
});

// dress adds to the gateway's page what only the browser knows.
function dress() {
  tick();
  showSelection();
  for (const box of all("[data-draft]")) box.value ||= recall(box.dataset.draft);
  if (one("#notify")) one("#notify").hidden = window.Notification?.permission !== "default";
}

function arrive() {
  for (const spent of all("[data-spent]")) remember(spent.dataset.spent, "");
  selection = new Set(recall("selection").split(" ").filter(Boolean));
  dress();
  // A reload, or Back, then neither sends a form again nor repeats what was said of it.
  const { source, posted } = one("main").dataset;
  const address = new URL(posted === undefined ? location : source + location.hash, location);
  for (const said of ["done", "connected"]) if (address.searchParams.has(said)) address.searchParams.delete(said);
  if (address.href !== location.href) history.replaceState(null, "", address);
}
arrive();
addEventListener("pageshow", arrive);

// Live updates change the page in place, which keeps what is focused, typed, open or under the pointer.

let busy = false;

function identity(node) {
  if (node.nodeType !== Node.ELEMENT_NODE) return node.nodeName;
  const named = node.getAttribute("data-draft") ?? node.getAttribute("id");
  return [node.nodeName, ...(named ? [named] : ["class", "action", "name", "value", "datetime"].map((name) => node.getAttribute(name)))].join();
}

function morph(old, next) {
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.nodeValue !== next.nodeValue && (old.nodeValue = next.nodeValue));
  if (old.matches("textarea, input:not([type]), time, select:focus, [data-fault], [data-keep]")) return;
  for (const name of new Set([...old.getAttributeNames(), ...next.getAttributeNames()])) {
    if (name === "open" || old.getAttribute(name) === next.getAttribute(name)) continue;
    if (next.hasAttribute(name)) old.setAttribute(name, next.getAttribute(name));
    else old.removeAttribute(name);
  }
  const spare = Map.groupBy(old.childNodes, identity);
  const children = [...next.childNodes].map((child) => {
    const twin = spare.get(identity(child))?.shift();
    if (twin) morph(twin, child);
    return twin ?? child;
  });
  for (const gone of [...spare.values()].flat()) gone.remove();
  children.forEach((child, i) => {
    // An element that is moved loses the focus, so text gives way to it.
    while (child.nodeType === Node.ELEMENT_NODE && old.childNodes[i]?.nodeType === Node.TEXT_NODE) old.childNodes[i].remove();
    if (old.childNodes[i] !== child) old.insertBefore(child, old.childNodes[i] ?? null);
  });
}

let toastTimer;

// announce tells screen readers of a change, and everybody else if it happened out of sight.
function announce(news) {
  const { top, bottom } = news.getBoundingClientRect();
  const announcer = one("#announcer");
  announcer.textContent = news.textContent;
  announcer.classList.toggle("toast", news.dataset.announce === "loud" && (top < 0 || bottom > innerHeight));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => announcer.classList.remove("toast"), 10000);
}

// notify has only the count, since other people may see the screen.
function notify(before, queue) {
  const arrived = +queue.dataset.newest > +before.newest || +queue.dataset.total > +before.total;
  if (!arrived || document.hasFocus() || window.Notification?.permission !== "granted") return;
  try {
    new Notification("nodgate", { body: one("[data-announce]").textContent, tag: "nodgate", renotify: true }).onclick = () => focus();
  } catch {
    // Phones notify only through a service worker.
  }
}

function update(page) {
  const [said, queue] = [one("[data-announce]")?.textContent, { ...one("#queue")?.dataset }];
  morph(one("main"), page.querySelector("main"));
  document.title = page.title;
  dress();
  const news = one("[data-announce]");
  if (news && news.textContent !== said) announce(news);
  if (one("#queue")) notify(queue, one("#queue"));
}

// A reload would cancel the way to the next page, and signing in again ends this page's session on that way.
let followedAt = 0;
addEventListener("click", ({ target }) => target.closest("a[href]") && (followedAt = Date.now()));
const leaving = () => busy || Date.now() - followedAt < 30000;

let latest = 0;

async function refresh() {
  const main = one("main[data-version]");
  if (!main || busy || (document.hidden && !one("#queue"))) return;
  const turn = ++latest;
  const response = await fetch(main.dataset.source, { headers: { "Nodgate-Seen": main.dataset.version }, signal: AbortSignal.timeout(10000) });
  if (response.redirected) return document.hidden || leaving() || location.reload();
  if (!response.ok) throw new Error(response.statusText);
  const lead = Date.parse(response.headers.get("Date")) - Date.now();
  drift = Math.abs(lead) > 3000 ? lead : 0;
  if (response.status === 204) return;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!busy && turn === latest) update(page);
}

async function check() {
  one("#offline").hidden = await refresh().then(() => true, () => false);
}

async function poll() {
  await check();
  setTimeout(poll, document.hidden ? 10000 : 1500);
}
setTimeout(poll, 500);
document.addEventListener("visibilitychange", () => document.hidden || check());

// Keys move and select. None decides.

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("textarea, select, input:not([type=checkbox])")) return;
  const rows = all(".rows > li:has(.what a)");
  const at = rows.indexOf(event.target.closest("li"));
  const step = { j: 1, k: -1 }[event.key];
  const pressed = { a: "#all", r: selection.size && "#review", Escape: "#clear", n: "#more", "]": "#later", "[": "#first", u: ".back" }[event.key];
  if (step) rows[Math.max(at + step, 0)]?.querySelector(".what a").focus();
  else if (event.key === "x") rows[at]?.querySelector("[name=pick]")?.click();
  else if (event.key === "/" && one("#q")) one("#q").focus();
  else if (pressed && one(pressed)) one(pressed).click();
  else return;
  event.preventDefault();
});

// Passkeys: fetch a challenge, have the device answer it, and send the answer with the form.

async function ceremony(form, { get, create }) {
  if (!window.PublicKeyCredential?.parseRequestOptionsFromJSON) throw new Error("This browser cannot use passkeys. Update it, or use another.");
  const response = await fetch(get ?? create, { method: "POST", body: new URLSearchParams(new FormData(form)) });
  const challenge = await response.json().catch(() => ({ detail: "Your session has ended. Reload the page." }));
  if (!response.ok) throw new Error(challenge.detail);
  const credential = get
    ? await navigator.credentials.get({ publicKey: PublicKeyCredential.parseRequestOptionsFromJSON(challenge.options) })
    : await navigator.credentials.create({ publicKey: PublicKeyCredential.parseCreationOptionsFromJSON(challenge.options) });
  return { ticket: challenge.ticket, credential: JSON.stringify(credential) };
}

const faults = {
  NotAllowedError: "The passkey was not used: it was cancelled, took too long or could not verify you.",
  InvalidStateError: "This device already has a passkey of yours.",
};

addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  if (form.method !== "post") return;
  if (submitter?.id === "signout") sessionStorage.clear();
  // A second press would only be told that the first one counted.
  if (busy) return event.preventDefault();
  busy = true;
  if (!submitter?.matches("[data-get], [data-create]")) return void setTimeout(() => (busy = false), 5000);
  event.preventDefault();
  try {
    const answer = await ceremony(form, submitter.dataset);
    if (submitter.name) answer[submitter.name] = submitter.value;
    for (const [name, value] of Object.entries(answer)) form.append(Object.assign(document.createElement("input"), { type: "hidden", name, value }));
    form.submit();
  } catch (error) {
    busy = false;
    Object.assign(form.querySelector("[data-fault]"), { hidden: false, textContent: faults[error.name] ?? error.message });
  }
});
addEventListener("pageshow", () => ([busy, followedAt] = [false, 0]));
