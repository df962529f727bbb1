// Sorts a state's issues into lanes. An issue is in the first lane that fits it.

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

const TRACKERS = { local: "Local board", github: "GitHub", "jira-mcp": "Jira" };

export const reasonLabel = (reason) => REASONS[reason] ?? sentence(reason);
export const trackerName = (tracker) => TRACKERS[tracker] ?? sentence(tracker);

/** Issue id -> {id, identifier, title, state, lane, and its entries in each of the state's lists}. */
export function sortIntoLanes(state) {
  const issues = new Map();
  const lists = [
    ["approvals", "attention"],
    ["running", "running"],
    ["parked", "attention"],
    ["reserving", "waiting"],
    ["retrying", "retrying"],
    ["waiting", "waiting"],
  ];
  for (const [list, lane] of lists) {
    for (const entry of state?.[list] ?? []) {
      const empty = Object.fromEntries(lists.map(([name]) => [name, []]));
      if (!issues.has(entry.issue_id)) issues.set(entry.issue_id, { ...nameOf(entry), lane, ...empty });
      issues.get(entry.issue_id)[list].push(entry);
    }
  }
  return issues;
}

export const nameOf = (entry) => ({
  id: entry.issue_id,
  identifier: entry.issue_identifier,
  title: entry.issue_title,
  state: entry.state,
  url: entry.issue_url,
});

/** It changes when a run starts or ends. */
export const runsMark = (state) => `${state?.daemon?.owner_id} ${state?.running.map((run) => run.run_id)}`;
