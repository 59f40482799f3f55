// What every page shares: calling the eval API, starting runs, and following them.
export const path = (...parts) => parts.map((part) => "/" + encodeURIComponent(part)).join("");

// A number that JavaScript would write otherwise, such as 1.0 or a very large integer, keeps its digits.
export const parse = (text) =>
  JSON.parse(text, (_, value, read) =>
    typeof value === "number" && read && String(value) !== read.source ? JSON.rawJSON(read.source) : value);

export async function api(method, address, body) {
  const sent = body && { body: JSON.stringify(body), headers: { "content-type": "application/json" } };
  const reply = await fetch(document.documentElement.dataset.api + address, { method, ...sent });
  const answer = reply.status === 204 ? null : parse(await reply.text());
  if (!reply.ok) throw Object.assign(new Error(answer.detail), { problem: answer });
  return answer;
}

export async function attempt(action) {
  const box = document.getElementById("problem");
  box.hidden = true;
  try {
    await action();
  } catch (error) {
    box.textContent = error instanceof TypeError ? `Studio does not answer (${error.message}).` : error.message;
    if (error.problem?.status === 401) {
      const link = Object.assign(document.createElement("a"), { href: "/sign-in", target: "_blank", textContent: "Sign in again" });
      box.replaceChildren("You are signed out. What is on this page stays while you sign in from another tab.", link);
    }
    box.hidden = false;
    box.scrollIntoView({ block: "center" });
  }
}

// One change at a time. After one that leaves the page, the page takes no other, however long the next takes to load.
let busy = false;
const setBusy = (now) => (document.querySelector("main").ariaBusy = busy = now);
addEventListener("pageshow", (event) => event.persisted && setBusy(false));

// `action` returns the address to go to, if any.
export async function act(action) {
  if (busy) return;
  setBusy(true);
  let address;
  await attempt(async () => (address = await action()));
  if (address) location.href = address;
  else setBusy(false);
}

export const run = async (evalId, options) =>
  path("runs", (await api("POST", path("evals", evalId, "runs"), options)).run_id);

async function follow(card) {
  for (;;) {
    const { status, progress } = await api("GET", path("runs", card.dataset.follow));
    const atWork = ["queued", "running"].includes(status);
    if (card.querySelector("progress") ? !atWork : status !== "unfinished") return location.reload();
    if (atWork) {
      const counted = progress?.total ? ` ${progress.done.toLocaleString()} of ${progress.total.toLocaleString()}` : "…";
      card.querySelector("[role=status]").textContent = (progress?.stage ?? (status === "queued" ? "Waiting" : "Running")) + counted;
      if (progress?.total) card.querySelector("progress").value = progress.done / progress.total;
    }
    await new Promise((wake) => setTimeout(wake, atWork ? 400 : 3000));
  }
}

for (const button of document.querySelectorAll("[data-run]")) {
  const { run: evalId, resume } = button.dataset;
  button.onclick = () => act(() => run(evalId, resume && { resume }));
}
for (const button of document.querySelectorAll("[data-cancel]")) {
  button.onclick = () => attempt(() => api("POST", path("runs", button.dataset.cancel, "cancel")));
}
for (const card of document.querySelectorAll("[data-follow]")) attempt(() => follow(card));

const compare = document.getElementById("compare");
if (compare) {
  const update = () => (compare.disabled = compare.form.querySelectorAll(":checked").length !== 2);
  compare.form.onchange = window.onpageshow = update;
}

api("GET", "/runs").then(({ data }) => {
  for (const { run_id } of data) {
    for (const tag of document.querySelectorAll(`[data-state="${CSS.escape(run_id)}"] .warn`)) tag.textContent = "Running";
  }
  for (const { run_id, eval_id } of data.slice(0, 3)) {
    const link = Object.assign(document.createElement("a"), { href: path("runs", run_id), textContent: `Running ${eval_id}` });
    document.getElementById("active").append(link);
  }
}, () => {});
