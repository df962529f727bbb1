"use strict";

const MAX_ROWS = 200;
const ISSUE = { Issue: (row) => row.issue_identifier, Title: (row) => row.issue_title, State: (row) => row.state };
const LISTS = {
  Running: {
    ...ISSUE,
    Agent: (row) => row.agent_kind,
    Turns: (row) => row.turn_count,
    Tokens: (row) => row.tokens.total_tokens.toLocaleString(),
    Activity: (row) => row.last_message,
  },
  Retrying: {
    ...ISSUE,
    Attempt: (row) => row.attempt,
    Due: (row) => new Date(row.due_at).toLocaleTimeString(),
    Error: (row) => row.error,
  },
  Waiting: { ...ISSUE, Why: (row) => row.detail || row.reason },
};

function element(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text ?? "" });
}

function list(name, columns, rows) {
  const shown = rows.length > MAX_ROWS ? `first ${MAX_ROWS} of ${rows.length}` : rows.length;
  const heading = element("h2", `${name} (${shown})`);
  if (!rows.length) return [heading];
  const table = element("table");
  table.insertRow().append(...Object.keys(columns).map((title) => element("th", title)));
  for (const row of rows.slice(0, MAX_ROWS)) {
    table.insertRow().append(...Object.values(columns).map((cell) => element("td", cell(row))));
  }
  return [heading, table];
}

async function refresh() {
  let problems;
  try {
    const state = await (await fetch("/api/v1/state")).json();
    if (state.error) throw new Error(state.error.message);
    problems = [state.last_poll_error, state.last_reload_error, state.storage_error];
    const lists = Object.entries(LISTS).flatMap(([name, columns]) => list(name, columns, state[name.toLowerCase()]));
    document.getElementById("lists").replaceChildren(...lists);
  } catch (error) {
    problems = [`The daemon does not answer, so this page is out of date: ${error.message}`];
  }
  document.getElementById("problems").textContent = problems.filter(Boolean).join("\n");
  setTimeout(refresh, 2000);
}

refresh();
