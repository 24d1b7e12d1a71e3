export type Child = Node | string | false | undefined | Child[];

type Properties<Element> = Partial<Omit<Element, "style" | "innerHTML" | "outerHTML">> & {
  style?: Partial<CSSStyleDeclaration>;
};

/** A string `properties` is the class name. String children become text nodes, never markup. */
export function createElement<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: string | Properties<HTMLElementTagNameMap[Tag]> = "",
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const element = document.createElement(tag);
  if (typeof properties === "object") {
    const { style, ...elementProperties } = properties;
    Object.assign(element, elementProperties);
    Object.assign(element.style, style);
  } else if (properties) element.className = properties;
  replaceChildren(element, children);
  return element;
}

/** Flattens `children`, and skips the falsy ones. */
export function replaceChildren(element: Element, ...children: Child[]): void {
  const appendChild = (child: Child): void => {
    if (Array.isArray(child)) child.forEach(appendChild);
    else if (child) element.append(child);
  };
  element.replaceChildren();
  appendChild(children);
}

export function readDataElement<Data>(id: string): Data | undefined {
  const json = document.getElementById(id)?.textContent;
  return json ? JSON.parse(json) : undefined;
}

export function createSvgElement(
  tag: keyof SVGElementTagNameMap,
  attributes: Record<string, string | number>,
  ...children: Child[]
): SVGElement {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  replaceChildren(element, children);
  return element;
}
