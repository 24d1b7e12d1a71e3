import { escapeControlCharacters } from "../../core/text.ts";
import { formatNumber } from "./components.ts";
import { type Child, createElement, replaceChildren } from "./dom.ts";

const ROWS_PER_PAGE = 50;

export type Column<Row> = {
  title: string;
  className: string;
  getSortKey(row: Row): string | number;
  renderCell(row: Row): Child;
};

const collator = new Intl.Collator("en", { numeric: true });
const compareValues = (a: string | number, b: string | number) =>
  typeof a === "number" ? a - Number(b) : collator.compare(a, String(b));

/** Sorts and paginates rows. The document contains only the current page. */
export class TableView<Row extends { index: number }> {
  readonly element: HTMLElement;
  readonly #bodyElement = createElement("tbody");
  readonly #columns: Column<Row>[];
  readonly #headerCells: HTMLElement[];
  readonly #rangeLabel = createElement("span", { role: "status" });
  readonly #previousButton = createElement(
    "button",
    { onclick: () => this.#showPage(this.#pageIndex - 1) },
    "Previous",
  );
  readonly #nextButton = createElement("button", { onclick: () => this.#showPage(this.#pageIndex + 1) }, "Next");
  #rows: Row[] = [];
  #sortOrder: { column: Column<Row>; sign: number } | undefined;
  #pageIndex = 0;

  constructor(columns: Column<Row>[], className = "") {
    this.#columns = columns;
    this.#headerCells = columns.map((column) => {
      const button = createElement(
        "button",
        { onclick: () => this.#sortBy(column) },
        escapeControlCharacters(column.title),
      );
      return createElement("th", { className: column.className, scope: "col" }, button);
    });
    const table = createElement(
      "table",
      className,
      createElement("thead", "", createElement("tr", "", this.#headerCells)),
      this.#bodyElement,
    );
    this.element = createElement(
      "div",
      "",
      createElement("div", "scroller", table),
      createElement("div", "pager", this.#rangeLabel, this.#previousButton, this.#nextButton),
    );
  }

  setRows(rows: Row[]): void {
    const sortOrder = this.#sortOrder;
    this.#rows = sortOrder
      ? rows.toSorted(
          (a, b) =>
            sortOrder.sign * compareValues(sortOrder.column.getSortKey(a), sortOrder.column.getSortKey(b)) ||
            a.index - b.index,
        )
      : rows;
    this.#showPage(0);
  }

  /** A numeric column sorts in descending order first. */
  #sortBy(column: Column<Row>): void {
    const initialSign = column.className.includes("number") ? -1 : 1;
    const sign = this.#sortOrder?.column === column ? -this.#sortOrder.sign : initialSign;
    this.#sortOrder = { column, sign };
    for (const [index, headerCell] of this.#headerCells.entries()) {
      headerCell.ariaSort = this.#columns[index] === column ? (sign > 0 ? "ascending" : "descending") : null;
    }
    this.setRows(this.#rows);
  }

  #showPage(pageIndex: number): void {
    this.#pageIndex = pageIndex;
    const startIndex = pageIndex * ROWS_PER_PAGE;
    const endIndex = Math.min(startIndex + ROWS_PER_PAGE, this.#rows.length);
    const renderCells = (row: Row) =>
      this.#columns.map(({ className, renderCell }) => createElement("td", className, renderCell(row)));
    const renderRow = (row: Row) => createElement("tr", "", renderCells(row));
    replaceChildren(this.#bodyElement, this.#rows.slice(startIndex, endIndex).map(renderRow));
    replaceChildren(
      this.#rangeLabel,
      endIndex === 0
        ? "No rows"
        : `${formatNumber(startIndex + 1)}–${formatNumber(endIndex)} of ${formatNumber(this.#rows.length)}`,
    );
    this.#previousButton.disabled = pageIndex === 0;
    this.#nextButton.disabled = endIndex === this.#rows.length;
  }
}

/** A short table of numbers. Each row starts with its label. */
export function renderStaticTable(header: Child[], rows: Child[][]): HTMLElement {
  const renderRow = (tag: "th" | "td", cells: Child[]) =>
    createElement(
      "tr",
      "",
      cells.map((cell) => createElement(tag, "", cell)),
    );
  const body = createElement(
    "tbody",
    "",
    rows.map((cells) => renderRow("td", cells)),
  );
  const table = createElement("table", "static", createElement("thead", "", renderRow("th", header)), body);
  return createElement("div", "scroller", table);
}
