import { execFileSync } from "node:child_process";
import { pathToFileURL } from "node:url";
import { chromium } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";

export let browser;
beforeAll(async () => {
  browser = await chromium.launch({ executablePath: execFileSync("which", ["chromium"], { encoding: "utf8" }).trim() });
});
afterAll(() => browser?.close());

/** The test fails if the page makes a request, logs a message or throws. */
export async function openPage(file, options = {}) {
  const page = await browser.newPage({ offline: true, ...options });
  const pageErrors = [];
  page.on("request", (request) => request.isNavigationRequest() || pageErrors.push(request.url()));
  page.on("console", (message) => pageErrors.push(message.text())).on("pageerror", (error) => pageErrors.push(error));
  onTestFinished(async () => {
    await page.close();
    expect(pageErrors).toEqual([]);
  });
  await page.goto(pathToFileURL(file).href);
  return page;
}

export const hasOverflow = (page) => page.evaluate(() => document.documentElement.scrollWidth > innerWidth);
