#!/usr/bin/env node
import { createRequire } from "node:module";
import { Command } from "commander";
import { COMMANDS } from "./commands/index.ts";
import { runProgram } from "./program.ts";

const { description, version } = createRequire(import.meta.url)("anyharness/package.json");

await runProgram(new Command("anyharness").description(description).version(version), COMMANDS);
