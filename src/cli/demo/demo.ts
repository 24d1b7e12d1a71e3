import { existsSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { checkValue } from "../../core/options.ts";
import { formatCount } from "../../core/text.ts";
import type { HarnessName } from "../../run/harnesses/index.ts";
import { configureLogging } from "../../run/logging.ts";
import { runTask } from "../../run/run-task.ts";
import { startModelServer } from "../../testing/server.ts";
import { printJson } from "../terminal.ts";
import { createEventPrinter, printField, styleStderr, writeLine } from "./event-printer.ts";
import { createDemoScript } from "./model.ts";
import { createSubmitTool, type LicenceAnswer, PROMPT } from "./task.ts";

/** The vendor that the model server imitates for each harness. */
const HARNESS_VENDORS: Record<HarnessName, string> = {
  native: "openai",
  openai: "openai",
  claude: "anthropic",
  deepseek: "deepseek",
};

export async function runDemo(directory: string, flags: { harness: HarnessName; model?: string }, signal: AbortSignal) {
  checkValue("dir", directory, "an existing directory", existsSync(directory) && statSync(directory).isDirectory());
  const { harness, model = `${HARNESS_VENDORS[harness]}/scripted` } = flags;
  const cwd = resolve(directory);
  const server = flags.model === undefined ? await startModelServer(createDemoScript()) : undefined;
  const printEvent = createEventPrinter();
  const submitTool = createSubmitTool(cwd);
  configureLogging({ level: "silent" });

  try {
    const { submitted, turns } = await runTask({
      prompt: PROMPT,
      tools: [submitTool],
      submitTool,
      cwd,
      harness,
      model,
      signal,
      // Only the server's variables, so that none of the user's keys or endpoints can be used.
      env: server?.env,
      onEvent(event) {
        // Printed at the first turn, so that a missing key or SDK produces only its error message.
        if (event.type === "turn_started" && event.turn === 1) printIntroduction(directory, flags);
        printEvent(event);
      },
    });
    const verifiedFact =
      (submitted as LicenceAnswer).licence === null
        ? "no licence file at the top of the directory"
        : "the quote in the file";
    writeLine(`\nDone in ${formatCount(turns, "turn")}. The check found ${verifiedFact}:`);
    printJson(submitted);
    if (server) writeLine(`\n${styleStderr("dim", "Next: --model VENDOR/ID gives this task to a real model.")}`);
  } finally {
    await server?.close();
  }
}

function printIntroduction(directory: string, { harness, model }: { harness: string; model?: string }): void {
  printField("Task", PROMPT);
  printField("Directory", `${directory} (read-only)`);
  printField("Harness", harness);
  printField("Model", model ?? "a script on this machine, not an AI. It derives its answer from the tool");
  if (!model) printField("", "results; its first guess and the rate limit are staged.");
  writeLine();
}
