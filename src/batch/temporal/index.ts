export type { ItemResult } from "../result.ts";
export { type Activities, createActivities, type ItemRequest, workflowsPath } from "./activities.ts";
