import { Graph } from "anyharness/workflows";

type State = { notes: string[]; done: boolean; score?: number };

const concatArrays = <T>(left: T[], right: T[]) => [...left, ...right];

const graph = new Graph<State>({ reducers: { notes: concatArrays, score: Math.max } })
  .add("plan", () => ({ notes: ["planned"] }), { start: true })
  .add("check", async ({ notes }, { signal }) => ({ done: notes.length > 0 && !signal.aborted }))
  .add("log", () => {})
  .connect("plan", "check")
  .connect("check", "plan", { loop: true, when: (state) => !state.done });

// @ts-expect-error a misspelt target
graph.connect("plan", "chekc");
// @ts-expect-error a misspelt source
graph.connect("paln", "check");
// @ts-expect-error a field of the wrong type
graph.add("wrong", () => ({ done: "yes" }));
// @ts-expect-error a field that the state lacks
graph.add("unknown", () => ({ finished: true }));
// @ts-expect-error a reducer for a field that the state lacks
new Graph<State>({ reducers: { note: concatArrays } });
// @ts-expect-error an incomplete initial state
graph.build().run({ notes: [] });

export const finalState: Promise<State> = graph.build().run({ notes: [], done: false });

const generatedGraph = new Graph<State, string>().add("start", () => {}, { start: true });
for (const name of ["a", "b"]) generatedGraph.add(name, () => {});
generatedGraph.connect("start", "a");
