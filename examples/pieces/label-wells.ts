// An answer that is submitted incrementally, and checked as a whole at the end. The readings in wells/ are synthetic.
import { readdirSync } from "node:fs";
import { basename, join } from "node:path";
import { accept, ModelPool, parseModelPool, runAgent, type ToolContext, tool } from "anyharness";
import { z } from "zod";

const Label = z.object({ well: z.string(), growth: z.boolean(), evidence: z.string().min(10) });

type State = { labels: Record<string, z.infer<typeof Label>> };
type Context = ToolContext<State, { wells: string[] }>;

const getUnlabelledWells = (wells: string[], { labels }: State) => wells.filter((well) => !Object.hasOwn(labels, well));

const submitWell = tool({
  name: "submit_well",
  description: "Submit the label of one well.",
  input: Label,
  run(label, { state, deps }: Context) {
    if (!deps.wells.includes(label.well)) throw new Error(`There is no well ${label.well}`);
    state.labels[label.well] = label; // Saved with this call's result.
    return `Still to label: ${getUnlabelledWells(deps.wells, state).join(", ") || "none"}.`;
  },
});

const finishTask = tool({
  name: "finish",
  description: "End the task, once every well has a label.",
  input: z.object({}),
  run(_input, { state, deps }: Context) {
    const unlabelledWells = getUnlabelledWells(deps.wells, state);
    if (unlabelledWells.length > 0) throw new Error(`Still to label: ${unlabelledWells.join(", ")}.`);
    return accept(Object.values(state.labels));
  },
});

type Options = { checkpoint: string; maxTurns?: number; env?: Record<string, string> };

/** Call it again with the same checkpoint after any failure, or after the process was killed. */
export function labelWells(cwd: string, options: Options) {
  const wells = readdirSync(join(cwd, "plots")).map((name) => basename(name, ".png"));
  return runAgent({
    prompt: "Say of each well in readings.csv whether it shows growth. Look at its plot in plots/ first.",
    tools: [submitWell, finishTask],
    submitTool: finishTask,
    cwd,
    state: { labels: {} },
    deps: { wells },
    pool: new ModelPool(parseModelPool("native:anthropic/claude-sonnet-5,native:gemini/gemini-3-pro")),
    briefing: (state) => `Still to label: ${getUnlabelledWells(wells, state).join(", ") || "none"}.`,
    maxTurns: 200,
    ...options,
  });
}
