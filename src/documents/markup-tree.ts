import { type Handler, Parser } from "htmlparser2";
import { checkSizeLimit } from "./limits.ts";

/** Element and attribute names have no namespace prefix, since producers choose their own prefixes. */
export type MarkupElement = { name: string; attributes: Record<string, string>; children: MarkupNode[] };
export type MarkupNode = MarkupElement | string;

/** Deeper elements, which result from unclosed HTML tags, become siblings. This bounds the converters' recursion. */
const MAX_TREE_DEPTH = 400;
const MAX_NESTING_DEPTH = 20_000;
/** Bounds the memory of a tree, which its source length does not: an element can be four bytes. */
const MAX_ELEMENT_COUNT = 2_000_000;

export function removePrefix(name: string): string {
  return name.slice(name.indexOf(":") + 1);
}

/** A parser for HTML or XML that rejects nesting past `MAX_NESTING_DEPTH` and, in XML, an unclosed element. */
export function createMarkupParser(
  syntax: "html" | "xml",
  handler: Pick<Handler, "onopentag" | "ontext" | "onclosetag">,
): Pick<Parser, "write" | "end"> {
  let depth = 0;
  const parser = new Parser(
    {
      onopentag(name, attributes, isImplied) {
        checkSizeLimit("the element nesting depth", ++depth, MAX_NESTING_DEPTH);
        handler.onopentag(removePrefix(name), attributes, isImplied);
      },
      ontext: handler.ontext,
      onclosetag(name, isImplied) {
        depth--;
        handler.onclosetag(removePrefix(name), isImplied);
      },
    },
    { xmlMode: syntax === "xml" },
  );
  return {
    write: (chunk) => parser.write(chunk),
    end() {
      if (syntax === "xml" && depth > 0) throw new Error("an XML part ends inside an element");
      parser.end();
    },
  };
}

/** Returns an unnamed element whose children are the top-level nodes of `source`. */
export function parseMarkup(source: string, syntax: "html" | "xml"): MarkupElement {
  const root: MarkupElement = { name: "", attributes: {}, children: [] };
  const ancestors: MarkupElement[] = [];
  let currentElement = root;
  let elementCount = 0;
  const parser = createMarkupParser(syntax, {
    onopentag(name, attributes) {
      checkSizeLimit("the number of elements", ++elementCount, MAX_ELEMENT_COUNT);
      // A prefixed attribute replaces an unprefixed one: `r:id` is the relationship, and `id` is unused.
      for (const [key, value] of Object.entries(attributes)) {
        if (syntax === "xml" && key.includes(":")) attributes[removePrefix(key)] = value;
      }
      const element = { name, attributes, children: [] };
      (ancestors[MAX_TREE_DEPTH] ?? currentElement).children.push(element);
      ancestors.push(currentElement);
      currentElement = element;
    },
    ontext: (text) => void currentElement.children.push(text),
    onclosetag() {
      currentElement = ancestors.pop() ?? root;
    },
  });
  parser.write(source);
  parser.end();
  return root;
}

/** Follows `path` through the first child element of each name. */
export function findChild(parent: MarkupElement | undefined, ...path: string[]): MarkupElement | undefined {
  return path.reduce((element, name) => getChildElements(element).find((child) => child.name === name), parent);
}

export function getChildElements(parent: MarkupElement | undefined): MarkupElement[] {
  return parent?.children.filter((child) => typeof child !== "string") ?? [];
}

/** The descendants with one of `names`, in document order. Matches are not searched for nested matches. */
export function findElements(parent: MarkupElement | undefined, ...names: string[]): MarkupElement[] {
  return getChildElements(parent).flatMap((child) =>
    names.includes(child.name) ? child : findElements(child, ...names),
  );
}

export function getTextContent(node: MarkupNode): string {
  return typeof node === "string" ? node : node.children.map(getTextContent).join("");
}
