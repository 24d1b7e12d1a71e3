/** A script that responds for all three roles. By default the report is the writer's own prompt. */
export function createResearchScript({
  plan,
  research = (_question, _results) => "found",
  write = (prompt) => prompt,
}) {
  return ({ messages, tools }) => {
    if (tools.some(({ name }) => name === "submit_answer")) {
      return { toolCalls: [{ name: "submit_answer", arguments: { subQuestions: plan } }] };
    }
    const prompt = messages.find(({ role }) => role === "user").content;
    const question = prompt.match(/Your sub-question: (.*)/)?.[1];
    const results = messages.filter(({ role }) => role === "tool").map(({ content }) => content);
    return question ? research(question, results, messages) : write(prompt);
  };
}
