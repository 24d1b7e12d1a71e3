// anyharness batch examples/batch/task.ts examples/batch/tickets.csv --out triage
import { type BatchTask, tool } from "anyharness";
import { z } from "zod";

export type Ticket = { id: string; message: string };

const triage: BatchTask<Ticket> = ({ message }) => ({
  prompt: `Which team should answer this ticket?\n\n${message}`,
  submitTool: "route",
  tools: [
    tool({
      name: "route",
      description: "Send the ticket to a team, and quote the words that decided it.",
      input: z.object({ team: z.enum(["billing", "shipping", "support"]), quote: z.string().min(3) }),
      run({ quote }) {
        if (!message.includes(quote)) throw new Error("The ticket does not say that. Quote it exactly.");
        return "accepted";
      },
    }),
  ],
});

export default triage;
