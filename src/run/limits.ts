import { DEFAULT_MAX_NUDGES } from "../agent/stop.ts";
import { checkKeys, checkNumber, checkValue, type Env, readEnvVariable } from "../core/options.ts";

export type Limits = {
  /** Working time over all sessions, without waits and failed requests. 0 is no limit. */
  wallMs: number;
  /** The maximum backoff delay. A vendor's `Retry-After` may exceed it. */
  maxBackoffMs: number;
  maxTotalWaitMs: number;
  /** The duration of an outage after which the pool advances to its next candidate. */
  outageMs: number;
  requestTimeoutMs: number;
  maxNudges: number;
  maxContextResets: number;
  maxOutputResets: number;
  /** Rejected submissions without a change of `state`, after which the run moves to the next candidate. 0 is no limit. */
  maxRejectedSubmissions: number;
};

const SECOND = 1000;
const MINUTE = 60 * SECOND;
const HOUR = 60 * MINUTE;

/** `name` is the environment variable, and `unit` its unit in milliseconds. A limit without a unit is a count. */
export const LIMIT_DEFINITIONS: Record<
  keyof Limits,
  { defaultValue: number; name?: string; unit?: number; min?: number }
> = {
  wallMs: { defaultValue: 180 * MINUTE, name: "AGENT_WALL_MIN", unit: MINUTE },
  maxBackoffMs: { defaultValue: 10 * MINUTE, name: "AGENT_LIMIT_WAIT_MIN", unit: MINUTE },
  maxTotalWaitMs: { defaultValue: 12 * HOUR, name: "AGENT_LIMIT_WAIT_MAX_H", unit: HOUR },
  outageMs: { defaultValue: 5 * MINUTE, unit: 1 },
  requestTimeoutMs: { defaultValue: 15 * MINUTE, name: "OPENAI_AGENTS_REQUEST_TIMEOUT_S", unit: SECOND, min: 1 },
  maxNudges: { defaultValue: DEFAULT_MAX_NUDGES, name: "OPENAI_AGENTS_MAX_NUDGES" },
  maxContextResets: { defaultValue: 2, name: "OPENAI_AGENTS_MAX_CONTEXT_RESETS" },
  maxOutputResets: { defaultValue: 2, name: "OPENAI_AGENTS_MAX_OUTPUT_RESETS" },
  maxRejectedSubmissions: { defaultValue: 5 },
};
const LIMIT_NAMES = Object.keys(LIMIT_DEFINITIONS) as (keyof Limits)[];

/** Each limit comes from `givenLimits`, else from the parent run, else from `env`, else from its default. */
export function resolveLimits(
  userLimits: Partial<Limits>,
  env: Env,
  parentLimits?: Limits,
  defaults: Partial<Limits> = {},
): Limits {
  checkKeys("limits", userLimits, LIMIT_NAMES);
  const limits = {} as Limits;
  for (const key of LIMIT_NAMES) {
    const { defaultValue, unit, min = 0 } = LIMIT_DEFINITIONS[key];
    checkNumber(`limits.${key}`, userLimits[key], { min, integer: !unit });
    limits[key] =
      userLimits[key] ?? parentLimits?.[key] ?? readLimitVariable(key, env) ?? defaults[key] ?? defaultValue;
  }
  return limits;
}

function readLimitVariable(key: keyof Limits, env: Env): number | undefined {
  const { name, unit, min = 0 } = LIMIT_DEFINITIONS[key];
  const text = name && readEnvVariable(env, name);
  if (!text) return undefined;
  const value = Number(text) * (unit ?? 1);
  const expected = `${unit ? "a number" : "a whole number"}, ${min ? "above 0" : "0 or more"}`;
  checkValue(name, text, expected, (unit ? /^\d*\.?\d+$/ : /^\d+$/).test(text) && value >= min);
  return value;
}
