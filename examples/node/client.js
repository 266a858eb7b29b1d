// A connection that sends frames and makes calls (SPEC.md, sections 7, 9 and 10).
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { connect, nkeyAuthenticator } from "@nats-io/transport-node";
import * as frames from "./frames.js";
import { Failure, need, signer } from "./proofs.js";

const SILENCE_MS = 2000;
const PATIENCE_MS = 30_000;

/** `load`, run at most once a second. */
function fresh(load) {
  let [value, loadedAt] = [null, 0];
  return () => {
    if (Date.now() - loadedAt >= 1000) [value, loadedAt] = [load(), Date.now()];
    return value;
  };
}

async function persist(attempt) {
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    try {
      return await attempt();
    } catch (error) {
      if ((error instanceof Failure && !error.retryable) || Date.now() > deadline) throw error;
      await sleep(200);
    }
  }
}

export class Client {
  /** `keys` is the folder with signing.key and bus.key, and `trust` the path of the trust file. */
  static async connect({ name, url, keys, trust }) {
    const secret = (file) => readFileSync(join(keys, file), "utf8").trim();
    const authenticator = nkeyAuthenticator(() => Buffer.from(secret("bus.key")));
    const nats = await connect({ servers: url.split(","), authenticator, maxReconnectAttempts: -1 });
    const readTrust = () => JSON.parse(readFileSync(trust, "utf8"));
    return Object.assign(new Client(), {
      name,
      nats,
      readTrust,
      trust: fresh(readTrust),
      signer: fresh(() => signer(name, secret("signing.key"))),
    });
  }

  /** Runs `check` with the trust file, and with a newer copy if it meets an unknown key. */
  verify(check) {
    try {
      return check(this.trust());
    } catch (error) {
      if (error.code !== "unknown_key") throw error;
      return check(this.readTrust());
    }
  }

  records(message) {
    return frames.unpack(message).map((record) => this.verify((trust) => frames.verifyRecord(trust, record)));
  }

  /** Resolves once the frame is in the ledger. */
  submit({ message }) {
    return persist(async () => {
      const answer = await this.nats.request("hf.submit", message, { timeout: SILENCE_MS });
      const [[failure]] = frames.unpack(answer.data);
      if (failure) throw new Failure(failure);
    });
  }

  call(to, op, args = null, grant = null) {
    return persist(async () => {
      const { nonce, message } = frames.call(this.signer(), to, op, args, grant, Date.now());
      const { data } = await this.nats.request(`hf.call.${to}`, message, { timeout: SILENCE_MS });
      const answer = this.verify((trust) => frames.verifyCall(trust, data, nonce, Date.now()));
      need(answer.header.sender === to, "misdirected");
      if (answer.header.op === "error") throw new Failure(answer.args);
      return answer;
    });
  }

  cast(to, args) {
    this.nats.publish(`hf.cast.${to}`, frames.call(this.signer(), to, to, args, null, Date.now()).message);
  }

  /** Sends a request and resolves to every reply that it causes. */
  async emit(receiver, skill, payload, { timeoutMs = 60_000, ...fields } = {}) {
    const inbox = frames.randomHex(16);
    const request = frames.root(this.signer(), { receiver, skill, inbox, ...fields }, payload, Date.now());
    const id = request.header.frame_id;
    const replies = new Map();
    let finish;
    const finished = new Promise((resolve) => (finish = () => resolve(true)));
    const take = (message) => {
      for (const found of this.records(message)) {
        if (found.header.kind !== "reply" || found.seal.asker?.frame_id !== id) continue;
        const answers = found.header.parents[0].frame_id;
        if (!replies.has(answers)) replies.set(answers, found);
        if ((found.seal.expects ?? []).every((expected) => replies.has(expected.frame_id))) finish();
      }
    };
    const callback = (error, message) => {
      try {
        if (!error) take(message.data);
      } catch {
        // A push that does not verify is no reply. The auditor has the real one.
      }
    };
    const pushes = this.nats.subscribe(`hf.tell.${this.name}.${inbox}`, { callback });
    try {
      const deadline = Date.now() + timeoutMs;
      await this.submit(request);
      while (!(await Promise.race([finished, sleep(SILENCE_MS, false, { ref: false })]))) {
        need(Date.now() < deadline, "timeout");
        await this.#lookUp(id, take);
      }
      return [...replies.values()];
    } finally {
      pushes.unsubscribe();
    }
  }

  async #lookUp(id, take) {
    let after = null;
    do {
      const page = await this.call("auditor", "replies", { frame_ids: [id], after });
      take(page.body);
      after = page.args.next ?? null;
    } while (after !== null);
  }

  /** Starts a run and resolves to its result. */
  async run(workflow, input, options) {
    const [{ header, payload }] = await this.emit("engine", "start", { workflow, input }, options);
    if (header.status === "error" && !payload.run_id) throw new Failure(payload);
    return payload;
  }

  close() {
    return this.nats.drain();
  }
}
