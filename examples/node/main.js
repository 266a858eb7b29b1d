// node main.js serve | emit AGENT.SKILL JSON | run WORKFLOW JSON
import { Client } from "./client.js";
import { Failure } from "./proofs.js";
import { serve } from "./worker.js";

const skills = {
  async count({ text }) {
    if (!text.trim()) throw new Failure({ code: "bad_input", message: "text is blank; send some words" });
    return { words: text.trim().split(/\s+/).length };
  },
};

const commands = {
  serve(client) {
    const stop = new AbortController();
    for (const name of ["SIGINT", "SIGTERM"]) process.once(name, () => stop.abort());
    return serve(client, skills, stop.signal);
  },
  async emit(client, target, json) {
    const replies = await client.emit(...target.split("."), JSON.parse(json));
    return replies.map(({ header, payload }) => ({ agent: header.sender, status: header.status ?? "ok", payload }));
  },
  run: (client, workflow, json) => client.run(workflow, JSON.parse(json)),
};

const [command, ...args] = process.argv.slice(2);
const { HYPERFRAMES_NAME: name, HYPERFRAMES_NATS_URL: url, HYPERFRAMES_SECRETS: keys, HYPERFRAMES_TRUST_FILE: trust } = process.env;
if (!Object.hasOwn(commands, command) || args.length !== commands[command].length - 1 || !(name && url && keys && trust)) {
  console.error("usage: node main.js serve | emit AGENT.SKILL JSON | run WORKFLOW JSON");
  console.error("with HYPERFRAMES_NAME, HYPERFRAMES_NATS_URL, HYPERFRAMES_SECRETS and HYPERFRAMES_TRUST_FILE set");
  process.exit(2);
}
try {
  const client = await Client.connect({ name, url, keys, trust });
  const result = await commands[command](client, ...args);
  if (result) console.log(JSON.stringify(result));
  await client.close();
} catch (error) {
  console.error(`${error.code ?? error.name}: ${error.message}`);
  process.exit(1);
}
