// Joins a state's tasks with their runs, and names them. The daemon gives each task its `lane`.

import { sentence } from "./format.js";

const REASONS = {
  global_concurrency_cap: "No free agent",
  local_concurrency_cap: "State is full",
  worker_host_capacity: "No free worker",
  retry_not_due: "Retrying",
  eligible: "Starting",
  unrouted: "Not routed here",
  inactive: "Not active",
  terminal: "Finished",
};

const TRACKERS = { local: "Local board", github: "GitHub", gitlab: "GitLab", "jira-mcp": "Jira" };

export const reasonLabel = (reason) => REASONS[reason] ?? sentence(reason);
export const trackerName = (tracker) => TRACKERS[tracker] ?? sentence(tracker);

const LISTS = ["approvals", "running", "reserving", "retrying", "waiting"];

/** Issue id -> its task as in the state, with its entries in each of the state's lists. */
export function sortIntoLanes(state) {
  const issues = new Map();
  const add = (task) => issues.set(task.id, { ...task, ...Object.fromEntries(LISTS.map((list) => [list, []])) });
  const tasks = new Map(state?.tasks.map((task) => [task.id, task]));
  // The lists come first, since they have the order in which issues started or will start.
  for (const list of LISTS) {
    for (const entry of state?.[list] ?? []) {
      if (!tasks.has(entry.issue_id)) continue;
      if (!issues.has(entry.issue_id)) add(tasks.get(entry.issue_id));
      issues.get(entry.issue_id)[list].push(entry);
    }
  }
  for (const task of tasks.values()) if (!issues.has(task.id)) add(task);
  return issues;
}

/** Which of an issue's agents a run is, where that needs saying. */
export const runLabel = (run) =>
  run.role === "reviewer" ? "reviewer" : run.ensemble_size > 1 && `slot ${run.slot_index}`;

/** Null for a reviewer's run, which is no slot's. */
export const slotOf = (run) => (run?.role === "author" ? run.slot_index : null);

export const nameOf = (entry) => ({
  id: entry.issue_id,
  identifier: entry.issue_identifier,
  title: entry.issue_title,
  state: entry.state,
  url: entry.issue_url,
});

/** It changes when a run starts or ends. */
export const runsMark = (state) => `${state?.daemon?.owner_id} ${state?.running.map((run) => run.run_id)}`;
