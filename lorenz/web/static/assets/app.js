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

export function toast(text, tone) {
  const entry = { text, tone, key: Math.random() };
  app.toasts = [...app.toasts.slice(-2), entry];
  const dismiss = changing(() => (app.toasts = app.toasts.filter((each) => each !== entry)));
  setTimeout(dismiss, tone === "bad" ? 10000 : 4000);
  redraw();
}

const unstored = new Map(); // For a browser that blocks storage.

export function recall(name) {
  try {
    return localStorage.getItem(`lorenz.${name}`);
  } catch {
    return unstored.get(name);
  }
}

export function remember(name, value) {
  try {
    localStorage.setItem(`lorenz.${name}`, value);
  } catch {
    unstored.set(name, value);
  }
}
