import { escapeControlCharacters, formatDuration, truncateText } from "../../core/text.ts";
import {
  type ContentPart,
  ONE_LINE_CHARS,
  type ReplyEntry,
  type RunDetails,
  type SubAgentEntry,
  type ToolCallEntry,
  type TranscriptEntry,
} from "../data.ts";
import { formatNumber, formatQuantity, renderBadge, renderExcerpt, renderSection } from "./components.ts";
import { type Child, createElement } from "./dom.ts";

const getEntryId = (index: number) => `entry-${index}`;

/** Scrolls to a transcript entry and expands it. */
export function revealEntry(index: number): void {
  const entry = document.getElementById(getEntryId(index));
  for (const detailsElement of entry?.querySelectorAll("details") ?? []) detailsElement.open = true;
  entry?.focus({ preventScroll: true });
  entry?.scrollIntoView({ block: "start" });
}

export function renderTranscript({ entries, images }: RunDetails): Child {
  const listElement = renderEntries(entries, images, true);
  const toggleButton = createElement(
    "button",
    { onclick: () => setExpanded(toggleButton.textContent === "Expand all") },
    "Expand all",
  );
  function setExpanded(isOpen: boolean) {
    for (const detailsElement of listElement.querySelectorAll("details")) detailsElement.open = isOpen;
    toggleButton.textContent = isOpen ? "Collapse all" : "Expand all";
  }
  return entries.length > 0 && renderSection("Transcript", toggleButton, listElement);
}

/** Only the entries of the root run have ids, since the charts link to no others. */
function renderEntries(entries: TranscriptEntry[], images: RunDetails["images"], isRoot: boolean): HTMLElement {
  const renderBody = (entry: TranscriptEntry): Child => {
    if (entry.kind === "reply") return renderReply(entry, images);
    if (entry.kind === "sub-agent") return renderSubAgent(entry, images);
    return [createElement("h3", "", entry.title), entry.text && renderExcerpt(entry.text, "prose")];
  };
  const renderEntry = (entry: TranscriptEntry, index: number) => {
    const properties = { ...(isRoot && { id: getEntryId(index) }), className: `entry is-${entry.kind}`, tabIndex: -1 };
    const time = createElement("time", "", formatDuration(entry.elapsedMs));
    return createElement("li", properties, time, createElement("div", "", renderBody(entry)));
  };
  return createElement("ol", "transcript", entries.map(renderEntry));
}

function renderSubAgent({ title, status, tokens, entries }: SubAgentEntry, images: RunDetails["images"]): HTMLElement {
  const name = createElement("b", "", escapeControlCharacters(title));
  const tokenCount = createElement("small", "", formatQuantity(tokens, "token"));
  const summary = createElement("summary", "", name, renderBadge(status), tokenCount);
  return createElement(
    "details",
    { className: "call", open: status === "failed" },
    summary,
    renderEntries(entries, images, false),
  );
}

function renderReply(
  { turn, durationMs, tokens, thinking, text, stopReason, repairs, calls }: ReplyEntry,
  images: RunDetails["images"],
): Child {
  const usage = tokens ? `${formatNumber(tokens.input)} in, ${formatNumber(tokens.output)} out` : "usage unknown";
  return [
    createElement(
      "h3",
      "",
      `Turn ${turn}`,
      createElement("small", "", `${formatDuration(durationMs)} · ${usage}`),
      stopReason && createElement("span", "badge failed", stopReason),
    ),
    renderRepairs(repairs),
    thinking &&
      createElement("details", "thinking", createElement("summary", "", "Thinking"), renderExcerpt(thinking, "prose")),
    text && renderExcerpt(text, "prose"),
    calls.map((toolCall) => renderCall(toolCall, images)),
  ];
}

function renderCall(
  { name, input, output, durationMs, outcomeLabel, repairs, isFailed }: ToolCallEntry,
  images: RunDetails["images"],
): HTMLElement {
  const isShort = input.text.length <= ONE_LINE_CHARS && !input.omittedChars;
  const summary = createElement(
    "summary",
    "",
    createElement("b", "", escapeControlCharacters(name)),
    createElement(
      "code",
      isShort ? "whole" : "",
      escapeControlCharacters(isShort ? input.text : truncateText(input.text, 300).replace(/\s+/g, " ")),
    ),
    repairs?.length ? createElement("span", "badge review", "repaired") : false,
    outcomeLabel && createElement("span", `badge ${isFailed ? "failed" : "ok"}`, outcomeLabel),
    durationMs === undefined
      ? createElement("span", "badge unfinished", "no result")
      : createElement("small", "", formatDuration(durationMs)),
  );
  const isOpen = isFailed === true || output?.some((part) => "image" in part) === true;
  const result = output?.map((part) => renderPart(part, images));
  return createElement(
    "details",
    { className: "call", open: isOpen },
    summary,
    renderRepairs(repairs),
    !isShort && renderExcerpt(input, "arguments"),
    result && createElement("div", "result", result),
  );
}

function renderRepairs(repairs: string[] = []): Child {
  return repairs.map((repair) => createElement("p", "repair", `Repaired: ${escapeControlCharacters(repair)}`));
}

function renderPart(part: ContentPart, images: RunDetails["images"]): HTMLElement {
  if ("text" in part) return renderExcerpt(part);
  const dataUrl = "image" in part && images[part.image];
  if (dataUrl) return createElement("img", { loading: "lazy", alt: "An image that the tool returned", src: dataUrl });
  return createElement("p", "cut", "placeholder" in part ? part.placeholder : "An image was left out");
}
