// Text that a person has typed and not yet sent. It outlasts a closed dialog, a reload and the daemon's restart.

import { app, forget, recall, remember } from "./app.js";

/** Another project may be served at the same address tomorrow. */
export const ofProject = (name) => `${name} ${app.about?.workflow_path}`;

const stored = (name) => ofProject(`draft ${name}`);

/** The attributes of an input that keeps its text under this name. */
export const drafted = (name) => ({
  key: `draft ${name}`,
  created: (node) => (node.value = recall(stored(name)) ?? ""),
  oninput: (event) => keepDraft(name, event.target.value),
});

export const keepDraft = (name, text) => (text ? remember(stored(name), text) : forget(stored(name)));
