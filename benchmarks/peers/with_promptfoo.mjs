import { readFileSync } from "node:fs";
import promptfoo from "promptfoo";

const tests = readFileSync("data.jsonl", "utf8").trim().split("\n").map((line) => {
  const { input, reference } = JSON.parse(line);
  const checks = { equals: reference, contains: reference, regex: "^ans-\\d+$" };
  return { vars: { input }, assert: Object.entries(checks).map(([type, value]) => ({ type, value })) };
});
const suite = { prompts: ["{{input}}"], providers: [async (prompt) => ({ output: prompt.slice(0, 12) })], tests };
const run = await promptfoo.evaluate(
  { ...suite, outputPath: "promptfoo.json" },
  { maxConcurrency: 16, showProgressBar: false, cache: false },
);
console.log(`${(await run.toEvaluateSummary()).stats.successes} passed`);
