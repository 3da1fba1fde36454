// Asking the server, and what it last said of the project.

const LOST = "The workbench is not answering. If it was stopped, start it again and open the address that it prints. Keep this tab open.";
const BUSY_MILLISECONDS = 250, IDLE_MILLISECONDS = 2000;

// The token leaves the address, so that a copied link or a screenshot does not carry it.
const token = new URLSearchParams(location.search).get("token");
if (token) {
  localStorage.setItem("token", token);
  history.replaceState(null, "", `/${location.hash}`);
}

// It sends "status" with each answer to a poll, "done" when some work has ended well, and "change" for all else.
export const state = Object.assign(new EventTarget(), { status: null, problem: "" });
export const announce = (name, detail) => state.dispatchEvent(new CustomEvent(name, { detail }));

export const query = (values) => new URLSearchParams(Object.entries(values).filter(([, value]) => value !== undefined && value !== null && value !== ""));

export async function request(path, values = {}, { body, signal } = {}) {
  const headers = { Authorization: `Bearer ${localStorage.getItem("token")}` };
  if (state.status) headers["X-Project"] = state.status.project.id;
  if (body) headers["Content-Type"] = "application/json";
  const method = body ? "POST" : "GET";
  const response = await fetch(`/api/${path}?${query(values)}`, { method, headers, signal, body: body && JSON.stringify(body) }).catch((error) => {
    throw signal?.aborted ? error : new Error(LOST);
  });
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response;
}

export const get = async (path, values, signal) => (await request(path, values, { signal })).json();
export const post = async (path, body = {}) => (await request(path, {}, { body })).json();

export async function download(name, values) {
  const href = URL.createObjectURL(await (await request(`downloads/${name}`, values)).blob());
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

let timer, asked = 0, answered = 0;

export async function refresh() {
  const before = state.status?.work, turn = ++asked;
  const [status, problem] = await get("status").then((answer) => [answer, ""], (error) => [null, error.message]);
  if (turn < answered) return;
  answered = turn;
  const last = state.status?.work ?? before;
  Object.assign(state, { status: status ?? state.status, problem });
  if (status) announce("status");
  if (last && status?.work.outcome === "done" && (last.number !== status.work.number || last.outcome === "running")) announce("done", status.work);
  announce("change");
  clearTimeout(timer);
  timer = setTimeout(refresh, status?.work.outcome === "running" ? BUSY_MILLISECONDS : IDLE_MILLISECONDS);
}

export async function startWork(job, values = {}) {
  await post("work", { job, ...values });
  await refresh();
}

export const isWorking = () => state.status.work.outcome === "running";
