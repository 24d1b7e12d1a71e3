import { ConfigurationError } from "../core/errors.ts";
import { checkValue } from "../core/options.ts";
import { type AgentConfig, formatCandidate, resolveCandidate } from "./candidate.ts";
import { defaultedCandidates } from "./default-model.ts";
import { HARNESS_NAMES, type HarnessName } from "./harnesses/index.ts";

/** Reads `harness:model,harness:model`. A model id may hold further colons. */
export function parseModelPool(spec: string): AgentConfig[] {
  const entries = spec.split(",").flatMap((entry) => entry.trim() || []);
  if (entries.length === 0)
    throw new ConfigurationError("The model pool is empty. Write it as harness:model,harness:model");
  return entries.map((entry) => {
    const [, harness = "", model = ""] = entry.match(/^(\w+)\s*:\s*(.+)$/) ?? [];
    const config = { harness: harness.toLowerCase() as HarnessName, model };
    if (HARNESS_NAMES.includes(config.harness)) return config;
    throw new ConfigurationError(
      `The pool entry "${entry}" must be written harness:model, where the harness is one of ${HARNESS_NAMES.join(", ")}`,
    );
  });
}

/** A defaulted candidate is already frozen, and is recognized by its identity. */
function freezeCandidate(candidate: AgentConfig): AgentConfig {
  const { harness, model } = candidate;
  return defaultedCandidates.has(candidate) ? candidate : Object.freeze({ harness, model });
}

/** Candidates in order of preference. It only moves forward, for every run that is given this instance. */
export class ModelPool {
  readonly candidates: readonly AgentConfig[];
  /** The failure message of each candidate before the current one. */
  readonly #failureMessages: string[] = [];

  constructor(candidates: readonly AgentConfig[]) {
    if (!Array.isArray(candidates) || candidates.length === 0) {
      throw new ConfigurationError(
        'A ModelPool needs a list of candidates, such as parseModelPool("native:openai/gpt-6-luna")',
      );
    }
    for (const [index, candidate] of candidates.entries()) {
      const expected = 'an object such as { harness: "native", model: "openai/gpt-6-luna" }';
      checkValue(`candidates[${index}]`, candidate, expected, typeof candidate === "object" && candidate !== null);
      resolveCandidate(candidate);
    }
    this.candidates = Object.freeze(candidates.map(freezeCandidate));
  }

  get current(): AgentConfig {
    return this.candidates[this.currentIndex] as AgentConfig;
  }

  /** @internal */
  get currentIndex(): number {
    return this.#failureMessages.length;
  }

  /**
   * Moves past `failed`, unless another run already has. The last candidate stays current, so that one failing task cannot
   * end the other runs that share the pool.
   * @internal
   */
  advancePast(failedCandidate: AgentConfig, reason: string): void {
    if (failedCandidate === this.current && failedCandidate !== this.candidates.at(-1))
      this.#failureMessages.push(reason);
  }

  /**
   * `runFailures` holds the failures of one run by candidate name, and `lastReason` that of the last candidate.
   * @internal
   */
  describeFailures(runFailures: ReadonlyMap<string, { message: string }>, lastReason: string): string {
    const lines = this.candidates.map((candidate, index) => {
      const name = formatCandidate(candidate);
      const earlierReason = runFailures.get(name)?.message ?? this.#failureMessages[index];
      return `- ${name}: ${index === this.candidates.length - 1 ? lastReason : earlierReason}`;
    });
    return `All ${lines.length} candidates of the pool failed:\n${lines.join("\n")}`;
  }
}
