// What all pages share, and the way to ask for a new frame.

export const app = {
  about: null, // Of /api/v1/about.
  state: null, // The last good /api/v1/state.
  link: "connecting", // Then live, lost, or locked while we lack the control token.
  silence: null, // Why the daemon gives no state.
  skew: 0, // The daemon's clock, less ours.
  dialog: null,
  toasts: [],
  draw: () => {},
};

export const now = () => Date.now() + app.skew;

let frame = 0;

export function redraw() {
  frame ||= requestAnimationFrame(() => {
    frame = 0;
    app.draw();
  });
}

/** An event handler that makes a change and shows it. */
export const changing = (change) => (event) => {
  change(event);
  redraw();
};

export const dismiss = (entry) => changing(() => (app.toasts = app.toasts.filter((each) => each !== entry)));

/** A later one takes its place, unless this one is a failure. */
export function toast(text, tone) {
  const entry = { text, tone, key: Math.random() };
  app.toasts = [...app.toasts.filter((each) => each.tone === "bad" && each.text !== text).slice(-1), entry];
  setTimeout(dismiss(entry), tone === "bad" ? 20000 : 5000);
  redraw();
}

/** `?a=1`, without the fields that have no value. */
export function queryString(query) {
  const pairs = Object.entries(query).filter(([, value]) => value != null && value !== "");
  return pairs.length ? `?${new URLSearchParams(pairs)}` : "";
}

/** Note in the address what the page now shows. Back returns from a new step. */
export function setAddress(path, query, isNewStep = false) {
  const address = `#/${path}${queryString(query)}`;
  if (address !== location.hash) history[isNewStep ? "pushState" : "replaceState"](null, "", address);
}

const unstored = new Map(); // For a browser whose storage is blocked or full.

export function recall(name) {
  try {
    return unstored.get(name) ?? localStorage.getItem(`lorenz.${name}`);
  } catch {
    return null;
  }
}

export function remember(name, value) {
  try {
    localStorage.setItem(`lorenz.${name}`, value);
    unstored.delete(name);
  } catch {
    unstored.set(name, value);
  }
}

export function forget(name) {
  unstored.delete(name);
  if (recall(name) != null) localStorage.removeItem(`lorenz.${name}`);
}
