import { readFileSync, writeFileSync } from "node:fs";
import { datasets, evalAgent, metrics, runEval } from "veryfront/eval";

const rows = readFileSync("data.jsonl", "utf8").trim().split("\n").map((line) => JSON.parse(line));
const definition = evalAgent({
  id: "eval:bench",
  target: "agent:echo",
  dataset: datasets.inline(rows),
  metrics: [
    metrics.answer.exactMatch(),
    metrics.answer.contains({ text: "ans-" }),
    metrics.answer.regex({ pattern: "^ans-\\d+$" }),
  ],
});
const report = await runEval(definition, { adapters: { agent: async ({ example }) => example.input.slice(0, 12) } });
writeFileSync("veryfront.json", JSON.stringify(report));
console.log(`${report.summary.passed} passed`);
