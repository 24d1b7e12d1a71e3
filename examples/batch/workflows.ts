// A Temporal workflow of your own around the task in task.ts. worker.ts serves it.
import { runItem } from "anyharness/temporal/workflow";
import type { Ticket } from "./task.ts";

export async function countByTeam(tickets: Ticket[], out: string): Promise<Record<string, number>> {
  const results = await Promise.all(tickets.map((item) => runItem<{ team: string }>({ out, item })));
  const counts: Record<string, number> = {};
  for (const result of results) {
    const team = result.status === "ok" ? result.submitted.team : "unrouted";
    counts[team] = (counts[team] ?? 0) + 1;
  }
  return counts;
}
