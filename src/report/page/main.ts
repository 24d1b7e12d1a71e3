import { getDetailsId, REPORT_ID, type Report, type RunDetails, type RunRow } from "../data.ts";
import { renderBatchView } from "./batch-view.ts";
import { renderComparisonView } from "./comparison-view.ts";
import { createElement, readDataElement, replaceChildren } from "./dom.ts";
import { renderRunView } from "./run-view.ts";

const mainElement = document.querySelector("main") as HTMLElement;
const report = readDataElement<Report>(REPORT_ID) as Report;

if (report.kind === "batch") mountOverview(report.path, renderBatchView(report), report.rows);
else if (report.kind === "comparison") mountOverview("Comparison", renderComparisonView(report), report.rows);
else {
  document.title = `${report.summary.name} · anyharness`;
  const details = readDataElement<RunDetails>(getDetailsId(0));
  replaceChildren(
    mainElement,
    renderRunView({ summary: report.summary, details, checkpoint: report.path, isInBatch: false }),
  );
}

/** The URL fragment names the open run, so links and history work. The table keeps its sort order and scroll offset. */
function mountOverview(title: string, overview: HTMLElement, rows: RunRow[]): void {
  document.title = `${title} · anyharness`;
  const runContainer = createElement("div");
  let savedScrollY = 0;
  function renderRoute() {
    const index = Number(/^#run-(\d+)$/.exec(location.hash)?.[1]);
    const row = rows[index];
    if (!overview.hidden) savedScrollY = scrollY;
    overview.hidden = row !== undefined;
    const details = readDataElement<RunDetails>(getDetailsId(index));
    replaceChildren(
      runContainer,
      row && renderRunView({ summary: row, details, checkpoint: row.checkpoint, isInBatch: true }),
    );
    scrollTo(0, row ? 0 : savedScrollY);
  }
  history.scrollRestoration = "manual";
  addEventListener("hashchange", renderRoute);
  replaceChildren(mainElement, overview, runContainer);
  renderRoute();
}
