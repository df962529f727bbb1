// What can be landed, and what must land with it. A choice is {task, work}: a task, and the slot that was on show.

/** The slot that would land. An ensemble has none until one is chosen. */
export const chosenWork = (task) =>
  task.slots.length === 1 ? task.slots[0] : task.slots.find((work) => work.slot === task.choice);

/** Whether nothing speaks against landing it along with others, or against a blocker that would land with it. */
export function isReady(task, tasks) {
  const stack = reach(task, (each) => blockersOf(each, tasks).filter((blocker) => blocker.phase !== "landing"));
  return [...stack].every(isReadyItself);
}

function isReadyItself(task) {
  const work = chosenWork(task);
  const isHandedIn = task.phase === "review" && work?.can_land && work.offered && work.change?.files > 0;
  const isOpposed = work?.conflicts.length > 0 || ["changes", "none"].includes(work?.verdict);
  const isClearOnForge = !task.pull_request || isUnopposed(task.pull_request);
  const isHeldBack = isOpposed || task.undelivered_messages > 0 || isMalformed(task);
  return Boolean(isHandedIn && isClearOnForge && !isHeldBack);
}

const isUnopposed = (pull) => isCurrent(pull) && pull.is_green && !pull.is_draft && !pull.changes_requested_by.length;

/** Whether its checks and reviews are about the submitted commit. */
const isCurrent = (pull) => pull?.state === "open" && !pull.is_outdated;

/** Whether to approve it now is to merge it without its checks. */
export const waivesChecks = (pull) => isCurrent(pull) && Boolean(pull.stall) && pull.checks_verdict !== "failed";

export const isMalformed = (task) => task.waiting[0]?.reason === "malformed";

/** The task, and all that `next` leads to from it. */
function reach(task, next) {
  const found = new Set([task]);
  for (const each of found) next(each).forEach((other) => found.add(other)); // It grows as it is read.
  return found;
}

/** The choices, each after the blockers that it needs. A blocker that was not chosen has `neededBy`. */
export function withBlockers(choices, tasks) {
  const chosen = new Map(choices.map((choice) => [choice.task.id, choice]));
  const [seen, plan] = [new Set(), []];
  function add(choice) {
    if (seen.has(choice.task.id)) return;
    seen.add(choice.task.id);
    for (const task of blockersOf(choice.task, tasks)) {
      const work = chosenWork(task);
      if (chosen.has(task.id)) add(chosen.get(task.id));
      else if (work?.can_land) add({ task, work, neededBy: choice.task.identifier });
    }
    plan.push(choice);
  }
  choices.forEach(add);
  return plan;
}

const blockersOf = (task, tasks) => task.builds_on.map((id) => tasks.get(id)).filter(Boolean);

/** In the same order, but with each after those of its blockers that are among them. */
export function blockersFirst(tasks) {
  const byId = new Map(tasks.map((task) => [task.id, task]));
  return withBlockers(
    tasks.map((task) => ({ task })),
    byId,
  ).map(({ task }) => task);
}

/** Its position among the open issues that build on each other, or null if it stands alone. */
export function stackPosition(task, tasks) {
  const dependentsOf = (each) => [...tasks.values()].filter((other) => other.builds_on.includes(each.id));
  const [below, above] = [(each) => blockersOf(each, tasks), dependentsOf].map((next) => reach(task, next).size - 1);
  const after = blockersOf(task, tasks).map((each) => each.identifier);
  return below + above ? { number: below + 1, size: below + above + 1, after } : null;
}
