import type { WireName } from "../vendors.ts";
import { anthropicWire } from "./anthropic.ts";
import { chatWire } from "./chat.ts";
import { geminiWire } from "./gemini.ts";
import { responsesWire } from "./responses.ts";
import type { Wire } from "./wire.ts";

export const wires: Record<WireName, Wire> = {
  chat: chatWire,
  responses: responsesWire,
  anthropic: anthropicWire,
  gemini: geminiWire,
};
