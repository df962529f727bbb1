// How each kind of timeline item looks.

import { h } from "../dom.js";
import { clock, duration, explicit, fullTime, plain, sentence } from "../format.js";
import { diffLines, fileOf, tally } from "./diff.js";
import { icon } from "./icons.js";
import { INLINE_TAGS, markdown } from "./markdown.js";
import { splitPassages } from "./passages.js";
import { pill } from "./widgets.js";

const TOOL_ICONS = {
  read: "read",
  edit: "edit",
  delete: "edit",
  move: "edit",
  search: "search",
  execute: "execute",
  think: "think",
  fetch: "fetch",
};
const TROUBLE = ["process_exit", "agent_warning", "bridge_restarted", "malformed", "work_not_kept"];
const NOTES_WITH_TEXT = ["fs_write", "work_kept", "workspace_removed"];
const PREVIEW_CHARACTERS = 200;
const SHORT_TITLE_CHARACTERS = 40; // A longer one may be cut off in its row.

const preview = (text = "") =>
  plain(text.trim().slice(0, PREVIEW_CHARACTERS)).replace(/\s+/g, " ") +
  (text.trim().length > PREVIEW_CHARACTERS ? "…" : "");
const json = (value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
const code = (label, text) =>
  text && h("div.labelled", { key: label }, h("span.note", label), h("pre.code", { tabindex: 0 }, plain(text)));
const unfenced = (text) => /^(`{3,})\w*\n([^]*?)\n?\1\s*$/.exec(text ?? "")?.[2] ?? text;
const prose = (item) => (item.shown ??= markdown(item.markdown));

function textOf(node) {
  if (typeof node === "string") return node;
  const [tag, , ...children] = node;
  return children.map(textOf).join("") + (INLINE_TAGS.includes(tag) ? "" : " ");
}

/** What an item says, for one line. Only its Markdown's own marks are left out, and not the `*` of `*.py`. */
export const wording = (item) => (item.wording ??= item.markdown?.map(textOf).join("") ?? plain(item.text ?? ""));

/** `shown` may spell out what is in a text. */
function valueView(label, value, shown = (text) => text) {
  const [passages, rest] = splitPassages(value);
  const passageView = ([name, text]) => code(shown(name), shown(text).trimEnd());
  return [rest != null && code(label, shown(json(rest))), passages.map(passageView)];
}

/** A result that is an object in JSON. Any other text stays as it is. */
function decoded(text) {
  try {
    const value = JSON.parse(text);
    return splitPassages(value)[0].length ? value : text;
  } catch {
    return text;
  }
}

function messageView(message, key, remark) {
  const about = [h("b", message.author), h("time", { title: fullTime(message.at) }, clock(message.at)), remark];
  return h("div.item.is-steering", { key }, h("p.note", about), prose(message));
}

export const deliveredViews = (item) =>
  item.messages?.map((message, index) => messageView(message, `${item.id} ${index}`));

export const waitingView = (message, index) => messageView({ ...message }, index, pill("Not delivered yet", "warn"));

/** The item, and the messages that it gave to the agent. `isLive` says whether its run may still add to it. */
export function itemView(item, folds, isLive) {
  const isOnlyMessages = item.messages && !item.besides;
  return [!isOnlyMessages && ownView(item, folds, isLive), deliveredViews(item)];
}

function ownView(item, folds, isLive) {
  const line = (name, label, { tone, side, body, openAtFirst = false, key = item.id } = {}) => {
    const isOpen = body && folds.isOpen(key, openAtFirst);
    const parts = [
      icon(name, tone),
      h("span.label", label),
      side,
      h("time", { title: fullTime(item.at) }, clock(item.at)),
    ];
    const head = body ? h("button.head", folds.handle(key), parts) : h("div.head", parts);
    return h("div.item", { key: item.id, class: `is-${item.kind}` }, head, isOpen && h("div.body", body()));
  };
  const titled = (title, text) => [h("b", title), " ", h("span.note", preview(text))];
  switch (item.kind) {
    case "message":
      return item.text?.trim() && h("div.item.is-message", { key: item.id }, prose(item));
    case "steering":
      return h(
        "div.item.is-steering",
        { key: item.id },
        h("p.note", `Message to the agent · ${clock(item.at)}`),
        prose(item),
      );
    case "turn":
      return line("prompt", titled("Prompt", wording(item)), { body: () => prose(item) });
    case "thought":
      return line("think", titled("Thought", wording(item)), { body: () => prose(item) });
    case "plan": {
      const list = item.steps ?? [];
      const done = list.filter((step) => step.status === "completed").length;
      return line("plan", titled("Plan", `${done} of ${list.length} done`), { body: () => steps(list) });
    }
    case "tool":
    case "hook":
      return line(...call(item, folds, isLive));
    case "approval": {
      const side = pill(item.status, { approved: "good", denied: "bad", asked: "warn" }[item.status]);
      const { command, ...others } = typeof item.input?.command === "string" ? item.input : {};
      const besidesCommand = Object.keys(others).length ? others : null;
      const request = command ? besidesCommand : (item.input ?? item.title);
      return line("shield", titled("Permission", explicit(item.title ?? "")), {
        side,
        body: () => [
          code("Command", command && explicit(command)),
          valueView("Request", request, explicit),
          code(item.status === "asked" ? "Rule" : "Reason", item.text),
        ],
      });
    }
    case "stderr":
      return line("info", titled("stderr", item.text), { body: () => code("Standard error", item.text) });
    case "turn_end":
      return item.text && h("div.item.is-error", { key: item.id }, icon("alert"), h("p", plain(item.text)));
    case "note": {
      const isTrouble = TROUBLE.includes(item.title);
      const label =
        isTrouble || NOTES_WITH_TEXT.includes(item.title)
          ? titled(sentence(item.title), item.text)
          : h("span.note", sentence(item.title));
      return line(isTrouble ? "alert" : "info", label, {
        tone: isTrouble && "warn",
        body: item.text && (() => code("Detail", item.text)),
      });
    }
    default:
      return line("info", titled("Unknown line", json(item.output)), { body: () => code("Line", json(item.output)) });
  }
}

function call(item, folds, isLive) {
  const files = item.edits?.map(fileOf) ?? [];
  const isBusy = item.status === "in_progress" && item.open && isLive;
  const hasFailed = item.status === "failed";
  const took = Date.parse(item.ended_at) - Date.parse(item.at);
  const title = item.title || item.tool || "Tool call";
  const toolLabel = item.tool === "execute" ? h("code", title) : title;
  const label = item.kind === "hook" ? [h("b", title), " ", h("span.note", "hook")] : toolLabel;
  const side = [
    files.length > 0 && tally(files),
    hasFailed && pill("failed", "bad"),
    item.status === "cut_off" && pill("connection lost", "warn"),
    item.status === "in_progress" && !isBusy && pill("no result"),
    took >= 1000 && h("span.took", duration(took)),
  ];
  const edit = (file, index) =>
    h(
      "div.file",
      h("p.path", { title: file.path }, h("bdi", file.path)),
      diffLines(file, `${item.id} ${index}`, folds),
    );
  const given = item.input != null && Object.keys(item.input).join() === "command" ? item.input.command : item.input;
  // Gemini sends no input, and puts a call's arguments into its title.
  const isTitleCut = title.length >= SHORT_TITLE_CHARACTERS || title.includes("\n");
  const input = given ?? (isTitleCut ? title : null);
  const output = unfenced(item.besides ?? item.text) || (item.output?.formatted_output ?? item.output);
  const repeatsTitle = output && input === title && !isTitleCut;
  const isServiceCall = item.kind === "tool" && (item.tool ?? "other") === "other"; // Such as a tracker's tool.
  const isWordy = isServiceCall && (given == null ? title.includes("\n") : splitPassages(given)[0].length > 0);
  const outputView = () => valueView("Output", isServiceCall && typeof output === "string" ? decoded(output) : output);
  const body = () =>
    files.length
      ? [files.map(edit), hasFailed && outputView()]
      : [!repeatsTitle && valueView("Input", input), outputView()];
  const restingIcon = item.kind === "hook" ? "hook" : (TOOL_ICONS[item.tool] ?? "tool");
  const name = isBusy ? "spinner" : restingIcon;
  // An edit's diff, or the text of a comment, may come after its call was first shown, and then opens.
  const openAtFirst = files.length > 0 || isWordy;
  const options = {
    side,
    body: (files.length || input || output) && body,
    openAtFirst,
    key: openAtFirst ? `${item.id} open` : item.id,
  };
  return [name, label, { ...options, tone: isBusy ? "live" : hasFailed && "bad" }];
}

export function steps(list) {
  const marks = { completed: ["done", "good"], in_progress: ["play", "live"] };
  const step = ({ text, status }) =>
    h(
      "li",
      { class: Object.hasOwn(marks, status) && status },
      icon(...(Object.hasOwn(marks, status) ? marks[status] : ["ring", "quiet"])),
      h("span", text),
    );
  return h("ol.steps", list.map(step));
}
