// The pages work without this script. It adds clocks, live updates, keys and passkeys.

const one = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
document.documentElement.classList.add("scripted");

// Clocks. The gateway's decides when a call expires, so a wrong one here is corrected.

let drift = 0;
const relative = new Intl.RelativeTimeFormat("en");
const clock = new Intl.DateTimeFormat(undefined, { day: "numeric", month: "short", hour: "numeric", minute: "2-digit", second: "2-digit" });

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
tick();
setInterval(tick, 1000);

// Selection.

const picks = () => all("#picks [name=pick]");

function count() {
  if (!one("#picks")) return;
  const chosen = picks().filter((pick) => pick.checked).length;
  one("#count").textContent = `${chosen} selected`;
  one("#all").checked = chosen === picks().length;
  one("#all").indeterminate = chosen > 0 && chosen < picks().length;
}

addEventListener("change", ({ target }) => {
  if (target.id === "all") for (const pick of picks()) pick.checked = target.checked;
  count();
});
addEventListener("pageshow", count);

// Live updates keep what was ticked, typed and focused. What arrives is never ticked.

let busy = false;

function replace(main, next) {
  const focused = document.activeElement;
  for (const old of main.querySelectorAll("[name=pick], textarea")) {
    const fresh = next.querySelector(`#${CSS.escape(old.id)}`);
    if (old.name !== "pick") fresh?.replaceWith(old);
    else if (fresh?.value === old.value) fresh.checked = old.checked;
  }
  main.replaceWith(next);
  document.getElementById(focused.id)?.focus({ preventScroll: true });
  one("#announcer").textContent = one("[data-announce]")?.textContent ?? "";
  tick();
  count();
}

async function refresh() {
  const main = one("main[data-version]");
  if (!main || document.hidden || busy) return;
  const response = await fetch(main.dataset.source, { headers: { "Nodgate-Seen": main.dataset.version }, signal: AbortSignal.timeout(20000) });
  if (response.redirected) return location.assign(response.url);
  if (!response.ok) throw new Error(response.statusText);
  const lead = Date.parse(response.headers.get("Date")) - Date.now();
  drift = Math.abs(lead) > 3000 ? lead : 0;
  if (response.status === 204) return;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!busy) replace(main, document.adoptNode(page.querySelector("main")));
}

async function poll() {
  one("#offline").hidden = await refresh().then(() => true, () => false);
  setTimeout(poll, 1500);
}
setTimeout(poll, 500);

// Keys move and select. None decides.

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("textarea, select, input:not([type=checkbox])")) return;
  const rows = all(".rows > li:has(.what a)");
  const at = rows.indexOf(event.target.closest("li"));
  const step = { j: 1, k: -1 }[event.key];
  if (step) rows[Math.max(at + step, 0)]?.querySelector(".what a").focus();
  else if (event.key === "x") rows[at]?.querySelector("[name=pick]")?.click();
  else if (event.key === "/" && one("#q")) one("#q").focus();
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
addEventListener("pageshow", () => (busy = false));
