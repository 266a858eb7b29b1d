// Frames and calls as bytes (SPEC.md, sections 3 to 6 and 10). Nothing here does I/O.
import { randomBytes } from "node:crypto";
import { decode, encode } from "@msgpack/msgpack";
import { CALL, FRAME, SEAL, checkProof, leaf, need, prove, sha256Hex } from "./proofs.js";

const CLOCK_SKEW_MS = 60_000;
const MAX_PAYLOAD_BYTES = 512 * 1024;

const toJson = (value) => Buffer.from(JSON.stringify(value ?? null));
const fromJson = (bytes) => JSON.parse(Buffer.from(bytes).toString());

export const randomHex = (digits) => randomBytes(digits / 2).toString("hex");
export const digest = (text) => sha256Hex(text).slice(0, 32);
export const contextId = (sender, suffix) => `ctx-${digest(`context ${sender} ${suffix}`)}`;
export const replyId = (sender, anchor, requestId) => frameId(sender, anchor, digest(`reply ${requestId}`));

export function frameId(sender, anchor, suffix) {
  const day = new Date(anchor).toISOString().slice(0, 10).replaceAll("-", "");
  return `HF-${day}-${digest(sender).slice(0, 8)}-${suffix}`;
}

/** The items of a `[1, [...]]` envelope. */
export function unpack(message) {
  const [version, items] = decode(message);
  need(version === 1, "malformed_frame");
  return items;
}

export function submission(who, header, salt, payload, parents) {
  return encode([1, [[header, prove(who, FRAME, [header])[0], salt, payload, parents]]]);
}

function frame(who, fields, value, parents) {
  const [salt, payload] = [randomBytes(16), toJson(value)];
  need(payload.length <= MAX_PAYLOAD_BYTES, "oversized_frame");
  const header = { v: 1, sender: who.name, key_id: who.keyId, payload_hash: sha256Hex(salt, payload), ...fields };
  return { header, message: submission(who, toJson(header), salt, payload, parents) };
}

/** A request that begins a context. `fields` holds `receiver`, `skill` and any optional ones. */
export function root(who, fields, value, now) {
  const suffix = randomHex(32);
  const ids = { frame_id: frameId(who.name, now, suffix), context_id: contextId(who.name, suffix) };
  return frame(who, { kind: "request", ...ids, anchor: now, timestamp: now, ...fields }, value, []);
}

export function reply(who, { header, seal, sealed }, status, value, now) {
  const { frame_id, context_id, anchor, skill, traceparent } = header;
  const fields = {
    kind: "reply",
    frame_id: replyId(who.name, anchor, frame_id),
    receiver: seal.asker.name,
    parents: [{ frame_id, hash: seal.frame_hash }],
    timestamp: now,
  };
  return frame(who, { ...fields, context_id, anchor, skill, status, traceparent }, value, [sealed]);
}

function verifySealed(trust, [header, sealBytes, proof]) {
  const seal = fromJson(sealBytes);
  checkProof(trust, { owner: "router", keyId: seal.key_id, at: seal.received_at, domain: SEAL, item: sealBytes, proof });
  need(leaf(header).toString("hex") === seal.frame_hash, "bad_signature");
  return { header: fromJson(header), seal, sealed: [header, sealBytes, proof] };
}

export function verifyRecord(trust, [header, , seal, sealProof, salt, payload]) {
  const verified = verifySealed(trust, [header, seal, sealProof]);
  if (salt === null && payload === null) return { ...verified, erased: true, payload: null };
  need(salt?.length === 16 && payload && sha256Hex(salt, payload) === verified.header.payload_hash, "altered_payload");
  return { ...verified, erased: false, payload: fromJson(payload) };
}

export function call(who, to, op, value, grant, now) {
  const [args, body, nonce] = [toJson(value), Buffer.alloc(0), randomHex(32)];
  const hashes = { args_hash: sha256Hex(args), body_hash: sha256Hex(body) };
  const header = toJson({ sender: who.name, key_id: who.keyId, to, op, nonce, timestamp: now, ...hashes });
  return { nonce, message: encode([1, header, prove(who, CALL, [header])[0], args, body, grant]) };
}

export function verifyCall(trust, message, to, now) {
  const [version, item, proof, args, body, grant] = decode(message);
  need(version === 1, "malformed_frame");
  const header = fromJson(item);
  checkProof(trust, { owner: header.sender, keyId: header.key_id, at: now, domain: CALL, item, proof });
  need(header.to === to, "misdirected");
  need(Math.abs(now - header.timestamp) <= CLOCK_SKEW_MS, "stale_frame");
  need(sha256Hex(args) === header.args_hash && sha256Hex(body) === header.body_hash, "altered_payload");
  if (grant) need(verifySealed(trust, grant).header.receiver === header.sender, "no_grant");
  return { header, args: fromJson(args), body };
}
