import { execSync } from "node:child_process";
import { statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { runAgent, tool } from "anyharness";
import { ScriptedLLM } from "anyharness/testing";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { CLI, runCli } from "../cli/cli.ts";
import { browser, hasOverflow, openPage } from "../report/browser.ts";
import {
  createReplyEvent,
  createToolFinishEvent,
  getCheckpointPath,
  MARKUP,
  runWithAllEvents,
  START_EVENTS,
  writeBatch,
  writeJournal,
} from "../report/samples.ts";
import { createTempDirectory } from "../support/files.ts";

async function writeReport(path) {
  const { code, stdout } = await runCli(["report", path]);
  expect(code).toBe(0);
  return stdout.trim();
}

const getButton = (page, name) => page.getByRole("button", { name });
const getRowNames = (page) => page.locator("td.name").allTextContents();

describe("one run", () => {
  let reportFile;
  beforeAll(async () => {
    reportFile = await writeReport(await runWithAllEvents());
  });

  test("renders markup as text in every field", async () => {
    const page = await openPage(reportFile);
    await getButton(page, "Expand all").click();
    const text = await page.locator("main").innerText();
    for (const field of ["system", "prompt", "thinking", "text", "result", "rejection"]) {
      expect(text).toContain(`${field} ${MARKUP}`);
    }
    expect(await page.locator("h1").textContent()).toBe(MARKUP);
    expect(JSON.parse(await page.locator(".outcome").textContent())).toEqual({ answer: MARKUP });
    expect(await page.locator("img").count()).toBe(1);
    expect(await page.evaluate(() => window.ran)).toBeUndefined();
  });

  test("has a timeline and a token chart that link to the transcript, and shows tool images", async () => {
    const page = await openPage(reportFile);
    const countElements = (selector) => page.locator(selector).count();
    const selectors = [".lane .model", ".lane .tools", ".lane [title^=Wait]", ".lane .failed", ".columns > div"];
    expect(await Promise.all(selectors.map(countElements))).toEqual([3, 2, 1, 4, 3]);
    expect(await page.locator(".marks i").evaluateAll((marks) => marks.map((mark) => mark.className))).toEqual([
      "resumed",
      "reset",
      "fallback",
    ]);
    await page.locator(".columns > div").last().click();
    expect(await page.locator(".entry:focus").innerText()).toMatch(/Turn 5.*accepted/s);
    await page.locator("img").scrollIntoViewIfNeeded();
    await expect.poll(() => page.locator("img").evaluate((image) => image.naturalWidth), { timeout: 30_000 }).toBe(1);
  });

  test("follows dark mode, and fits a narrow window", async () => {
    const page = await openPage(reportFile, { viewport: { width: 340, height: 700 } });
    const getBackground = () => page.evaluate(() => getComputedStyle(document.documentElement).backgroundColor);
    const lightBackground = await getBackground();
    await page.emulateMedia({ colorScheme: "dark" });
    expect(await getBackground()).not.toBe(lightBackground);
    await getButton(page, "Expand all").click();
    expect(await hasOverflow(page)).toBe(false);
  });

  test("has a Content Security Policy that blocks markup and external images", async () => {
    const page = await browser.newPage({ offline: true });
    onTestFinished(() => page.close());
    await page.goto(pathToFileURL(reportFile).href);
    await expect(page.evaluate(() => (document.body.innerHTML = "<b>"))).rejects.toThrow("TrustedHTML");
    const waitForViolation = () =>
      new Promise((resolve) => {
        document.addEventListener(
          "securitypolicyviolation",
          (event) => event.blockedURI === "file" && resolve(event.effectiveDirective),
        );
        new Image().src = "beside.png";
      });
    expect(await page.evaluate(waitForViolation)).toBe("img-src");
  });
});

test("names an image URL without fetching it, and reports an omitted image", async () => {
  const largeImage = { type: "image", mediaType: "image/png", data: "A".repeat(2 ** 21) };
  const page = await openPage(
    await writeReport(await writeBatch([{ id: 1, content: [{ type: "image", url: "plot.png" }, largeImage] }])),
  );
  await page.locator("td.name a").click();
  expect(await page.locator(".result").innerText()).toMatch(/not fetched: plot\.png\s+An image was left out/);
  expect(await page.locator(".notice").innerText()).toMatch(/Left out .*1 image.*anyharness report /s);
});

test("shows a sub-agent's transcript under its label", async () => {
  const createRunOptions = (prompt, run) => {
    const submitTool = tool({ name: "submit", description: "Submits.", input: { type: "object" }, run });
    return { prompt, tools: [submitTool], submitTool, llm: new ScriptedLLM([{ toolCalls: [{ name: "submit" }] }]) };
  };
  const runChild = async (_input, parent) => {
    await runAgent({ ...createRunOptions("Find the source.", () => {}), parent, label: MARKUP });
  };
  const checkpoint = join(createTempDirectory(), "run.jsonl");
  await runAgent({ ...createRunOptions("Write.", runChild), checkpoint });
  const page = await openPage(await writeReport(checkpoint));
  await getButton(page, "Expand all").click();
  const subAgent = page.locator(".is-sub-agent");
  expect(await subAgent.locator("summary b").first().textContent()).toBe(MARKUP);
  expect(await subAgent.innerText()).toMatch(/ok.*Find the source\..*Turn 1.*accepted/is);
});

test("renders an unfinished run", async () => {
  const events = [...START_EVENTS, createReplyEvent(1, 0, ["a", "b"], 0), createToolFinishEvent("a", 0)];
  const page = await openPage(await writeReport(writeJournal(join(createTempDirectory(), "run.jsonl"), events)));
  expect(await page.locator("main").innerText()).toMatch(/unfinished.*Not finished.*no result/s);
});

describe("a batch of 10,000", () => {
  const errors = [
    { name: "AgentIncompleteError", reason: "maxTurns", message: "No submission was accepted in 30 turns." },
    { name: "Error", message: MARKUP },
  ];
  let reportFile;
  beforeAll(async () => {
    const items = Array.from({ length: 10_000 }, (_, index) => ({
      id: index === 1 ? MARKUP : `item-${index}`,
      tokens: (index * 7919) % 10_000,
      content: "x".repeat(3000),
      error: index % 100 === 99 ? errors[index % 1000 === 999 ? 1 : 0] : undefined,
    }));
    const out = await writeBatch(items, join(createTempDirectory({ "Bob's $batch/.keep": "" }), "Bob's $batch"));
    writeFileSync(getCheckpointPath(out, "item-2"), "corrupt\n");
    reportFile = await writeReport(out);
  }, 180_000);

  test("has a bounded size, lists its omissions, and fits a narrow viewport", async () => {
    expect(statSync(reportFile).size).toBeLessThan(30 * 2 ** 20);
    const page = await openPage(reportFile, { viewport: { width: 340, height: 700 } });
    expect(await page.locator(".figures dd").allTextContents()).toEqual([
      "10,000",
      "9,900",
      "100",
      "0",
      "10,000",
      "50M",
    ]);
    expect(await page.locator(".notice").innerText()).toMatch(
      /transcripts of [\d,]+ runs.*1 checkpoint could not be read/,
    );
    expect(await page.locator("main *").count()).toBeLessThan(1000);
    expect(await hasOverflow(page)).toBe(false);
  });

  test("sorts and paginates all rows", async () => {
    const page = await openPage(reportFile);
    expect((await getRowNames(page)).slice(0, 3)).toEqual(["item-0", MARKUP, "item-2"]);
    const getFirstTokenCount = () => page.locator("td.token-count").first().textContent();
    await getButton(page, "Tokens").click();
    expect(await getFirstTokenCount()).toBe("9,999");
    await getButton(page, "Next").click();
    expect(await getFirstTokenCount()).toBe("9,949");
    await getButton(page, "Tokens").click();
    expect(await getFirstTokenCount()).toBe("0");
    await getButton(page, "Item").click();
    await getButton(page, "Item").click();
    expect((await getRowNames(page))[0]).toBe("item-9999");
    expect(await page.evaluate(() => window.ran)).toBeUndefined();
  });

  test("navigates from a cause to its runs, to a transcript, and back", async () => {
    const page = await openPage(reportFile);
    expect(await page.locator(".cause .number").allTextContents()).toEqual(["90", "10"]);
    await page.locator(".cause").last().click();
    expect(await page.getByRole("status").textContent()).toBe("1–10 of 10");
    await page.getByRole("link", { name: "item-9999" }).click();
    expect(await page.locator(".outcome").textContent()).toBe(MARKUP);
    expect(await page.locator(".call").count()).toBe(1);
    await page.goBack();
    expect(await page.getByRole("status").textContent()).toBe("1–10 of 10");
  });

  test("shows a working command for a run whose transcript is omitted", async () => {
    const page = await openPage(reportFile);
    await page.getByRole("searchbox").fill("ITEM-9950");
    await page.getByRole("link", { name: "item-9950" }).click();
    const command = await page.locator(".command").textContent();
    const reportPath = execSync(command.replace("anyharness", `"${process.execPath}" "${CLI}"`), { encoding: "utf8" });
    expect(reportPath).toContain(dirname(reportFile));
    expect(await (await openPage(reportPath.trim())).locator(".outcome").textContent()).toBe('{"id":"item-9950"}');
  });

  test("explains why a checkpoint cannot be shown", async () => {
    const page = await openPage(reportFile);
    await page.getByLabel("Show").selectOption({ label: "Checkpoint unreadable (1)" });
    await page.getByRole("link", { name: "item-2" }).click();
    expect(await page.getByText("There is no timeline").textContent()).toContain("is not an anyharness checkpoint");
  });
});
