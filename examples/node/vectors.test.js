import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import * as frames from "./frames.js";
import { FRAME, checkProof, prove, rootOf, signer } from "./proofs.js";

const load = (name) => JSON.parse(readFileSync(new URL(`../../protocol/vectors/${name}.json`, import.meta.url)));
const bytes = (hex) => Buffer.from(hex, "hex");
const hex = (data) => Buffer.from(data).toString("hex");
const { seeds, trust } = load("keys");

test("identifiers", () => {
  for (const { sender, anchor, seed, replier, ...expected } of load("identifiers")) {
    assert.equal(frames.frameId(sender, anchor, frames.digest(seed)), expected.frame_id);
    assert.equal(frames.contextId(sender, frames.digest(seed)), expected.context_id);
    assert.equal(frames.replyId(replier, anchor, expected.frame_id), expected.reply_id);
  }
});

test("signing", () => {
  for (const batch of load("signing")) {
    const items = batch.items.map(bytes);
    const proofs = prove(signer(batch.signer, seeds[batch.signer]), bytes(batch.domain), items);
    assert.deepEqual(proofs.map(hex), batch.proofs);
    items.forEach((item, index) => assert.equal(hex(rootOf(item, proofs[index])), batch.root));
  }
});

for (const { name, code, message, header, payload } of load("records")) {
  test(`record: ${name}`, () => {
    const verify = () => frames.verifyRecord(trust, frames.unpack(bytes(message))[0]);
    if (code) assert.throws(verify, { code });
    else assert.deepEqual([verify().header, verify().payload], [header, payload]);
  });
}

for (const { name, code, message, to, now } of load("calls")) {
  test(`call: ${name}`, () => {
    const verify = () => frames.verifyCall(trust, bytes(message), to, now);
    if (code) assert.throws(verify, { code });
    else assert.equal(verify().header.to, to);
  });
}

// The other refusals need a router. A sender can check the signatures, and must produce the accepted bytes.
for (const { name, code, message, now } of load("submissions").cases) {
  if (code && code !== "bad_signature") continue;
  test(`submission: ${name}`, () => {
    const [[item, proof, salt, payload, parents]] = frames.unpack(bytes(message));
    const { sender, key_id: keyId } = JSON.parse(Buffer.from(item));
    const verify = () => checkProof(trust, { owner: sender, keyId, at: now, domain: FRAME, item, proof });
    if (code) return assert.throws(verify, { code });
    verify();
    const alone = proof.length === 68;
    if (alone) assert.equal(hex(frames.submission(signer(sender, seeds[sender]), item, salt, payload, parents)), message);
  });
}
