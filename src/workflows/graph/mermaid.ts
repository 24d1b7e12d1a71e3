import type { Node } from "./topology.ts";

export function toMermaid(nodes: readonly Node[]): string {
  const nodeLines = nodes.map(({ index, name, start }) => {
    const label = formatLabel(name);
    return start ? `n${index}([${label}])` : `n${index}[${label}]`;
  });
  const edgeLines = nodes
    .flatMap((node) => node.outgoing)
    .map(({ from, to, loop, when }) => `n${from.index} ${when ? "-.->" : "-->"}${loop ? "|loop|" : ""} n${to.index}`);
  return ["flowchart TD", ...nodeLines, ...edgeLines].join("\n  ");
}

/**
 * Mermaid parses markup and Markdown inside quotes, and `direction LR` anywhere in a line. So every character is
 * escaped except letters, digits and a single separator between two of them.
 */
const ESCAPED_CHARACTER_PATTERN = /[^\p{L}\p{N} _-]|(?<![\p{L}\p{N}])[ _-]|[ _-](?![\p{L}\p{N}])|(?<=direction) /gu;

function formatLabel(name: string): string {
  return `"${name.replace(ESCAPED_CHARACTER_PATTERN, (character) => `#${character.codePointAt(0)};`)}"`;
}
