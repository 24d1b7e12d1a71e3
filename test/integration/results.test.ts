import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { compareBatches, exportResults, ModelPool, parseModelPool } from "anyharness";
import { parse } from "csv-parse/sync";
import { beforeAll, describe, expect, test } from "vitest";
import { runCli } from "../cli/cli.ts";
import { getSamplePath } from "../documents/support.ts";
import { hasOverflow, openPage } from "../report/browser.ts";
import { MARKUP } from "../report/samples.ts";
import {
  createSubmitReply,
  INVALID_REQUEST,
  runScriptedBatch,
  SPREADSHEET_EDGE_CASES,
  USAGE,
  writeTempFile,
} from "../results/support.ts";
import { createTempDirectory } from "../support/files.ts";

describe("LibreOffice", () => {
  /** Comma, double quote, UTF-8. On export, the options that follow quote every text cell. */
  const CSV_FILTER = "Text - txt - csv (StarCalc):44,34,76,1,,0,true";
  let profileUrl;
  beforeAll(() => {
    profileUrl = pathToFileURL(createTempDirectory()).href;
  });
  function convertFile(path, format) {
    const directory = createTempDirectory();
    const options = path.endsWith(".csv") ? [`--infilter=${CSV_FILTER}`] : [];
    const conversion = ["--convert-to", format, "--outdir", directory, path];
    execFileSync("soffice", [`-env:UserInstallation=${profileUrl}`, "--headless", ...options, ...conversion]);
    return join(directory, `table.${format.split(":")[0]}`);
  }
  async function readExport(answer, extension) {
    const path = join(createTempDirectory(), `table.${extension}`);
    await exportResults(await runScriptedBatch({ a: answer }), { path });
    const castCell = (value, { quoting }) => (quoting || value === "" ? value : JSON.parse(value.toLowerCase()));
    return parse(readFileSync(convertFile(path, `csv:${CSV_FILTER}`)), { columns: true, cast: castCell })[0];
  }

  test("reads each text of an XLSX export unchanged, and numbers as numbers", async () => {
    const answer = { ...SPREADSHEET_EDGE_CASES, total: -1234.5, paid: true };
    const row = await readExport({ ...answer, large: 1234567890123456 }, "xlsx");
    expect(row).toMatchObject({ ...answer, large: "1234567890123456", status: "ok", costUsd: 0.01 });
  });

  test("evaluates no formula in a CSV export", async () => {
    const { unicode, lines, semicolon } = SPREADSHEET_EDGE_CASES;
    const row = await readExport({ formula: "=1+1", unicode, lines, semicolon, total: -1234.5 }, "csv");
    expect(row).toMatchObject({ id: "a", formula: "'=1+1", unicode, lines, semicolon, total: -1234.5 });
  });

  test("writes typed cells that compare reads as expected values", async () => {
    const out = await runScriptedBatch({ 7: { rate: 1.234, due: "2024-02-01", paid: true } });
    const expected = convertFile(writeTempFile("table.csv", "id,rate,due,paid\n7,1.234,2024-02-01,TRUE\n"), "xlsx");
    const { fields, disagreements } = await compareBatches([out], { expected });
    expect([fields, disagreements]).toEqual([["rate", "due", "paid"], []]);
  });
});

describe("the table of answers", () => {
  const SOURCE = `Acme invoices. Amount due: 90 EUR by Friday. ${MARKUP} Login password=hunter2 today.`;
  let reportFile;
  beforeAll(async () => {
    const properties = { total: { type: "number" }, evidence: { type: "string", "x-quote": true } };
    const hasReplied = ({ messages }) => messages.some(({ role }) => role === "assistant");
    const answers = {
      plain: { total: 90, evidence: "Amount due: 90 EUR", [MARKUP]: MARKUP },
      retried: (request) => createSubmitReply({ total: 100, evidence: hasReplied(request) ? "Acme" : "Invented" }),
      escalated: ({ model }) =>
        model === "cheap" ? { text: "No.", usage: USAGE } : createSubmitReply({ total: 9, evidence: "hunter2" }),
      refused: INVALID_REQUEST,
    };
    const out = await runScriptedBatch(answers, {
      taskOptions: {
        tools: undefined,
        submitTool: undefined,
        output: { type: "object", properties },
        attachments: [writeTempFile("invoice.txt", SOURCE)],
        pool: new ModelPool(parseModelPool("native:groq/cheap,native:groq/strong")),
      },
    });
    reportFile = (await runCli(["report", out])).stdout.trim();
  });

  test("highlights each quote in its source text, and shows no markup or credential", async () => {
    const page = await openPage(reportFile);
    const quote = page.locator(".answers .quote").first();
    expect(await quote.locator("mark").textContent()).toBe("Amount due: 90 EUR");
    expect(await quote.textContent()).toMatch(/^Acme invoices\. Amount due: 90 EUR by Friday\..*invoice\.txt, line 1$/);
    expect(await page.locator(".answers th").last().textContent()).toBe(MARKUP);
    expect(await page.locator(".answers .quote").nth(2).textContent()).toContain("password=[redacted]");
    await page.getByRole("link", { name: "plain" }).click();
    expect(await page.locator(".quotes mark").textContent()).toBe("Amount due: 90 EUR");
    expect(await page.evaluate(() => window.ran)).toBeUndefined();
  });

  test("sorts by a field, and filters by text or by the need for review", async () => {
    const page = await openPage(reportFile, { viewport: { width: 400, height: 800 } });
    const listNames = () => page.locator("td.name").allTextContents();
    await page.getByRole("button", { name: "total" }).click();
    expect(await listNames()).toEqual(["retried", "plain", "escalated", "refused"]);
    await page.getByLabel("Show").selectOption("To review (2)");
    expect(await page.locator("td.review-reasons").allTextContents()).toEqual(["retried", "escalated"]);
    await page.getByLabel("Search").fill("acme");
    expect(await listNames()).toEqual(["retried"]);
    expect(await hasOverflow(page)).toBe(false);
  });
});

test("the table of answers marks an unverified quote, and shows a list and a failure's cause", async () => {
  const output = { type: "object", properties: { evidence: { type: "string", "x-quote": true } } };
  const lines = [
    { sku: "p", amount: 1 },
    { sku: "q", amount: 2 },
  ];
  const taskOptions = { tools: undefined, submitTool: undefined, output, attachments: [getSamplePath("scan.pdf")] };
  const out = await runScriptedBatch({ a: { evidence: "Scanned", lines }, b: INVALID_REQUEST }, { taskOptions });
  const page = await openPage((await runCli(["report", out])).stdout.trim());
  expect(await page.locator("td.review-reasons").allTextContents()).toEqual([
    "unverified quote",
    "failedInvalid request",
  ]);
  expect(await page.locator(".answers .quote small").textContent()).toBe("scan.pdf, unverified");
  expect(await page.locator(".answers .value div").allTextContents()).toEqual(["p · 1", "q · 2"]);
});

test("the comparison page plots each batch, and links each answer to its transcript", async () => {
  const cheapOut = await runScriptedBatch({ a: { name: MARKUP }, b: { name: "Bolt" }, c: INVALID_REQUEST });
  const strongOut = await runScriptedBatch(
    { a: { name: "Acme" }, b: { name: "Bolt" }, c: { name: "Cog" } },
    { model: "groq/strong" },
  );
  const expected = writeTempFile("labels.csv", "id,name\na,Acme\nb,Bolt\nc,Cog\n");
  const reportFile = join(createTempDirectory(), "compare.html");
  expect((await runCli(["compare", cheapOut, strongOut, "--expected", expected, "-o", reportFile])).code).toBe(0);

  const page = await openPage(reportFile);
  const [cheapPoint, strongPoint] = await Promise.all((await page.locator("circle").all()).map((c) => c.boundingBox()));
  expect(strongPoint.x).toBeGreaterThan(cheapPoint.x);
  expect(strongPoint.y).toBeLessThan(cheapPoint.y);
  const cells = await page.locator(".differences td").allTextContents();
  expect(cells).toEqual(["a", "name", "Acme", MARKUP, "Acme", "c", "name", "Cog", "failed", "Cog"]);
  await page.setViewportSize({ width: 400, height: 800 });
  expect(await hasOverflow(page)).toBe(false);

  await page.getByRole("link", { name: "Cog" }).click();
  expect(await page.locator(".outcome").textContent()).toBe('{"name":"Cog"}');
  expect(await page.locator(".transcript").textContent()).toContain("Session on native:groq/strong");
  expect(await page.evaluate(() => window.ran)).toBeUndefined();
});
