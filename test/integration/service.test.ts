import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync } from "node:fs";
import { dirname, join } from "node:path";
import { startModelServer } from "anyharness/testing";
import { chromium } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { getScriptedReply } from "../../examples/service/scripted-model.ts";
import { bundleApplication, createProject, REQUIRE_BANNER } from "../package/project.ts";
import { waitUntil } from "../support/async.ts";
import { createTempDirectory } from "../support/files.ts";
import { startPostgres } from "./postgres-server.mjs";

let browser;
let postgres;
let bundlePath;
beforeAll(async () => {
  const project = createProject({}, ["zod", "pg"]);
  cpSync("examples/service", project, { recursive: true });
  bundlePath = await bundleApplication(join(project, "server.ts"), "esm", { banner: REQUIRE_BANNER });
  cpSync("examples/service/index.html", join(dirname(bundlePath), "index.html"));
  postgres = await startPostgres();
  browser = await chromium.launch({ executablePath: execFileSync("which", ["chromium"], { encoding: "utf8" }).trim() });
});
afterAll(() => Promise.all([browser?.close(), postgres?.close()]));

async function startInstance(cwd, env) {
  const child = spawn(process.execPath, [bundlePath], { cwd, env: { PORT: "0", ...env } });
  const exitPromise = once(child, "close");
  let output = "";
  for (const stream of [child.stdout, child.stderr]) stream.on("data", (chunk) => (output += chunk));
  const kill = () => (child.kill("SIGKILL") ? exitPromise : undefined);
  onTestFinished(async () => void (await kill()));
  await waitUntil(() => expect(output).toContain("Listening on"));
  const url = new URL(output.match(/Listening on (\S+)/)[1]);
  return { url, kill, countRefunds: () => output.match(/^Refunded /gm)?.length ?? 0 };
}

/** The test fails if the page throws. */
async function openPage(url) {
  const page = await browser.newPage({ viewport: { width: 800, height: 700 } });
  const errors = [];
  page.on("pageerror", (error) => errors.push(error));
  onTestFinished(async () => {
    await page.close();
    expect(errors).toEqual([]);
  });
  await page.goto(url.href);
  return page;
}

const clickButton = (page, name) => page.getByRole("button", { name }).click();
const waitForStatus = (page, text) => page.getByRole("status").getByText(text).waitFor();
const getTexts = (page) => page.locator("li.text").allTextContents();

test.each(["PostgreSQL", "files"])("a refund is approved on a second instance after a kill, on %s", async (store) => {
  await using server = await startModelServer(getScriptedReply);
  const databaseEnv = store === "PostgreSQL" && { DATABASE_URL: await postgres.createDatabase() };
  const env = { ...server.env, ...databaseEnv, MODEL: "openai/gpt-5" };
  const firstDirectory = createTempDirectory();
  const firstInstance = await startInstance(firstDirectory, env);
  const page = await openPage(firstInstance.url);
  await clickButton(page, "Send");
  await waitForStatus(page, "Waiting for approval");
  if (process.env.TEST_SCREENSHOT) await page.screenshot({ path: process.env.TEST_SCREENSHOT });
  expect(server.requests).toHaveLength(3);

  // The page keeps its address, as behind a load balancer, and repeats its request until an instance answers.
  await firstInstance.kill();
  await clickButton(page, "Approve");
  await waitForStatus(page, "Reconnecting");
  const secondDirectory = databaseEnv ? createTempDirectory() : firstDirectory;
  const secondInstance = await startInstance(secondDirectory, { ...env, PORT: firstInstance.url.port });
  await waitForStatus(page, "Ticket closed");

  const expectedTexts = [
    "I am sorry about that. I will ask our billing team.",
    "Checking the order.",
    "The kettle qualifies for a full refund.",
    "The refund was issued.",
    "Your refund of $49 is on its way.",
  ];
  expect(await getTexts(page)).toEqual(expectedTexts);
  await page.reload();
  await waitForStatus(page, "Ticket closed");
  expect(await getTexts(page)).toEqual(expectedTexts);

  await secondInstance.kill();
  expect([firstInstance.countRefunds(), secondInstance.countRefunds()]).toEqual([0, 1]);
  expect(server.requests).toHaveLength(5);
  expect(new Set(server.requests.map(({ messages }) => JSON.stringify(messages))).size).toBe(5);
});

test("with no variables set, a denied refund is not issued, and markup stays text", async () => {
  const instance = await startInstance(createTempDirectory(), {});
  const page = await openPage(instance.url);
  await page.getByLabel("How can we help?").fill("<img src=x> Refund me");
  await clickButton(page, "Send");
  await clickButton(page, "Deny");
  await waitForStatus(page, "Ticket closed");
  expect((await getTexts(page)).at(-1)).toBe("We cannot refund this order.");
  expect(await page.locator("li.customer").textContent()).toBe("<img src=x> Refund me");
  await instance.kill();
  expect(instance.countRefunds()).toBe(0);
});
