// Serving skills (SPEC.md, section 8).
import { createInbox } from "@nats-io/transport-node";
import * as frames from "./frames.js";
import { Failure } from "./proofs.js";

/** Serves `skills`, an object of async functions, until `signal` aborts. It runs one task at a time for each partition. */
export async function serve(client, skills, signal) {
  const { partitions } = (await client.call("router", "hello")).args;
  const instance = frames.randomHex(16);
  const held = new Set();
  const beat = () => {
    client.cast("pulse", { instance, pid: process.pid, ready: !signal.aborted, running: held.size });
    for (const message of held) message.respond("+WPI");
  };
  const work = async (partition) => {
    while (!signal.aborted) {
      const message = await pull(client, partition);
      if (!message) continue;
      held.add(message);
      const verdict = await handle(client, skills, message).catch(() => null);
      held.delete(message);
      // With no verdict the task comes again after 3 s.
      if (verdict !== null) message.respond(verdict);
    }
  };
  beat();
  const timer = setInterval(beat, 1000);
  await Promise.all(Array.from({ length: partitions }, (_, partition) => work(partition)));
  clearInterval(timer);
  beat();
}

async function pull(client, partition) {
  const reply = createInbox();
  const inbox = client.nats.subscribe(reply, { max: 1, timeout: 2000 });
  const subject = `$JS.API.CONSUMER.MSG.NEXT.HF_LEDGER_${partition}.${client.name}`;
  client.nats.publish(subject, JSON.stringify({ batch: 1, expires: 1e9 }), { reply });
  try {
    for await (const message of inbox) {
      if (message.data.length) return message;
      if (message.headers?.code !== 408) await new Promise((resolve) => setTimeout(resolve, 200));
    }
  } catch {
    inbox.unsubscribe(); // Silence: the bus is away, so pull again.
  }
  return null;
}

/** Does the message's tasks, and returns what to tell the bus. */
async function handle(client, skills, message) {
  let tasks;
  try {
    tasks = client.records(message.data);
  } catch (error) {
    if (error instanceof Failure && error.code === "unknown_key") throw error;
    return "+TERM";
  }
  const tokens = message.reply.split(".");
  const redelivered = Number(tokens[tokens.length === 9 ? 4 : 6]) > 1;
  for (const task of tasks) await answer(client, skills, task, redelivered);
  return "";
}

async function answer(client, skills, task, redelivered) {
  const { header, seal } = task;
  const mine = header.kind === "request" && header.receiver === client.name;
  if (!mine || task.erased || (seal.expires_at ?? Infinity) < Date.now()) return;
  const doubtful = redelivered || header.resent || header.quick;
  if (doubtful && (await client.call("auditor", "answered", null, task.sealed)).args) return;

  const send = (status, value) => client.submit(frames.reply(client.signer(), task, status, value, Date.now()));
  const fail = ({ code, message, retryable }) => send("error", { code, message, retryable });
  try {
    await send(...(await perform(skills, task)));
  } catch (error) {
    if (!(error instanceof Failure) || error.retryable) throw error;
    if (error.code !== "expired_parent") await fail(error);
  }
}

async function perform(skills, task) {
  const { header, payload } = task;
  try {
    if (!Object.hasOwn(skills, header.skill)) throw new Failure({ code: "unknown_skill" });
    if (payload?.$artifact) throw new Failure({ code: "bad_input", message: "this agent takes no input over 512 KB" });
    return ["ok", await skills[header.skill](payload, task)];
  } catch (error) {
    // An unexpected error's message may quote the payload, so only its type is sent.
    const { code, message, retryable } =
      error instanceof Failure ? error : { code: "skill_failure", message: error.name, retryable: true };
    return ["error", { code, message, retryable }];
  }
}
