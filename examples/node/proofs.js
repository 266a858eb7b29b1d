// Keys and proofs (SPEC.md, section 2).
import { createHash, createPrivateKey, createPublicKey, sign, verify } from "node:crypto";

export const FRAME = Buffer.from("HyperFrames/1 frame\0");
export const SEAL = Buffer.from("HyperFrames/1 seal\0");
export const CALL = Buffer.from("HyperFrames/1 call\0");

// node:crypto takes Ed25519 keys in DER, which is a fixed prefix and the raw 32 bytes.
const PRIVATE_DER = "302e020100300506032b657004220420";
const PUBLIC_DER = "302a300506032b6570032100";

/** An error with one of the protocol's codes. */
export class Failure extends Error {
  constructor({ code, message = code, retryable = false }) {
    super(message);
    Object.assign(this, { code, retryable });
  }
}

export function need(condition, code) {
  if (!condition) throw new Failure({ code });
}

export const sha256 = (...parts) => parts.reduce((hash, part) => hash.update(part), createHash("sha256")).digest();
export const sha256Hex = (...parts) => sha256(...parts).toString("hex");
export const leaf = (item) => sha256(Buffer.of(0), item);
const node = (left, right) => sha256(Buffer.of(1), left, right);

export function signer(name, seedHex) {
  const key = createPrivateKey({ key: Buffer.from(PRIVATE_DER + seedHex, "hex"), format: "der", type: "pkcs8" });
  const publicKey = createPublicKey(key).export({ format: "der", type: "spki" }).subarray(-32);
  return { name, key, keyId: sha256Hex(publicKey).slice(0, 16) };
}

function tree(leaves) {
  if (leaves.length === 1) return { root: leaves[0], paths: [[]] };
  const split = 2 ** Math.floor(Math.log2(leaves.length - 1));
  const [left, right] = [tree(leaves.slice(0, split)), tree(leaves.slice(split))];
  return {
    root: node(left.root, right.root),
    paths: [...left.paths.map((path) => [...path, right.root]), ...right.paths.map((path) => [...path, left.root])],
  };
}

/** One proof for each item, all under one signature. */
export function prove(who, domain, items) {
  const { root, paths } = tree(items.map(leaf));
  const signature = sign(null, Buffer.concat([domain, root]), who.key);
  return paths.map((path, index) => {
    const place = Buffer.alloc(4);
    place.writeUInt16BE(index, 0);
    place.writeUInt16BE(items.length, 2);
    return Buffer.concat([signature, place, ...path]);
  });
}

export function rootOf(item, proofBytes) {
  const proof = Buffer.from(proofBytes);
  need(proof.length >= 68, "bad_signature");
  let [index, last, hash, used] = [proof.readUInt16BE(64), proof.readUInt16BE(66) - 1, leaf(item), 68];
  need(index <= last && last < 256, "bad_signature");
  const sibling = () => proof.subarray(used, (used += 32));
  for (; last > 0; index >>= 1, last >>= 1) {
    if (index % 2) hash = node(sibling(), hash);
    else if (index < last) hash = node(hash, sibling());
  }
  need(used === proof.length, "bad_signature");
  return hash;
}

/** Throws unless `proof` is `owner`'s over `item`, by a key that was good at the time `at`. */
export function checkProof(trust, { owner, keyId, at, domain, item, proof }) {
  const entry = trust.keys.find((key) => key.key_id === keyId && key.owner === owner);
  need(entry, "unknown_key");
  need(at < (entry.revoked_at ?? Infinity), "revoked_key");
  need((entry.not_before ?? 0) <= at && at <= (entry.not_after ?? Infinity), "expired_key");
  const key = createPublicKey({ key: Buffer.from(PUBLIC_DER + entry.public_key, "hex"), format: "der", type: "spki" });
  need(verify(null, Buffer.concat([domain, rootOf(item, proof)]), key, proof.subarray(0, 64)), "bad_signature");
}
