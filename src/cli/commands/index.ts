import type { AddCommand } from "../program.ts";
import { addApproveCommand } from "./approve.ts";
import { addBatchCommand } from "./batch.ts";
import { addCompareCommand } from "./compare.ts";
import { addDemoCommand } from "./demo.ts";
import { addDiffCommand } from "./diff.ts";
import { addDoctorCommand } from "./doctor.ts";
import { addExportCommand } from "./export.ts";
import { addInitCommand } from "./init.ts";
import { addReportCommand } from "./report.ts";
import { addRunCommand } from "./run.ts";
import { addRunsCommand } from "./runs.ts";
import { addStatusCommand } from "./status.ts";
import { addUndoCommand } from "./undo.ts";
import { addWorkerCommand } from "./worker.ts";

/** In the order of `--help`. Each module defines flags and help, and imports its implementation only when it runs. */
export const COMMANDS: readonly AddCommand[] = [
  addDemoCommand,
  addInitCommand,
  addRunCommand,
  addDiffCommand,
  addUndoCommand,
  addBatchCommand,
  addWorkerCommand,
  addApproveCommand,
  addStatusCommand,
  addExportCommand,
  addCompareCommand,
  addReportCommand,
  addRunsCommand,
  addDoctorCommand,
];
