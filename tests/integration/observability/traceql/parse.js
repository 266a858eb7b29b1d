// Reads a JSON list of TraceQL queries on stdin. Prints, for each, the offsets at which Grafana's parser finds errors.
import { readFileSync } from "node:fs";
import { parser } from "@grafana/lezer-traceql";

function errors(query) {
  const found = [];
  parser.parse(query).iterate({ enter: (node) => void (node.type.isError && found.push(node.from)) });
  return found;
}

console.log(JSON.stringify(JSON.parse(readFileSync(0, "utf8")).map(errors)));
