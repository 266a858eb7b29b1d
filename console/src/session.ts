/** Signing in. The token goes in a header and there is no cookie, so another site cannot act with it. */

const TOKEN = "hf.token";
const ATTEMPT = "hf.attempt";
const LOOPBACK = ["127.0.0.1", "localhost", "[::1]"];

interface Issuer {
  authorization_endpoint: string;
  token_endpoint: string;
  client_id: string;
  audience: string;
  scope: string;
}

export const meta = (name: string) =>
  document.querySelector<HTMLMetaElement>(`meta[name=${name}]`)?.content ?? "";

export const issuer = (): Issuer | null => (meta("oidc").startsWith('{"') ? JSON.parse(meta("oidc")) : null);

export const token = () => localStorage.getItem(TOKEN);

export function signIn(value: string) {
  localStorage.setItem(TOKEN, value);
  location.reload();
}

/** Unsent drafts go too, since the next person at this browser may be someone else. */
export function signOut() {
  for (const key of Object.keys(localStorage)) {
    if (key === TOKEN || key.startsWith("hf.draft.")) localStorage.removeItem(key);
  }
  sessionStorage.clear();
  location.reload();
}

const base64url = (bytes: Uint8Array) =>
  btoa(String.fromCharCode(...bytes))
    .replaceAll("+", "-")
    .replaceAll("/", "_")
    .replaceAll("=", "");

export const randomWord = () => base64url(crypto.getRandomValues(new Uint8Array(32)));

const here = () => location.origin + location.pathname;

export async function goToIssuer(to: Issuer) {
  const attempt = { state: randomWord(), verifier: randomWord(), page: location.hash };
  sessionStorage.setItem(ATTEMPT, JSON.stringify(attempt));
  const digest = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(attempt.verifier));
  const url = new URL(to.authorization_endpoint);
  const query = {
    response_type: "code",
    client_id: to.client_id,
    redirect_uri: here(),
    scope: to.scope,
    state: attempt.state,
    code_challenge: base64url(new Uint8Array(digest)),
    code_challenge_method: "S256",
    ...(to.audience === to.client_id ? {} : { audience: to.audience }),
  };
  for (const [name, value] of Object.entries(query)) url.searchParams.set(name, value);
  location.assign(url);
}

/**
 * Take a token from the link that `hyperframes up` prints. Says whether there was one. A deployment takes none:
 * there, one user's link could sign another in as the first, who would then see whatever the second uploads.
 */
export function takeLink() {
  const found = /^#token=([\w.-]+)$/.exec(location.hash)?.[1];
  if (found) history.replaceState(null, "", here());
  if (found && LOOPBACK.includes(location.hostname)) localStorage.setItem(TOKEN, found);
  return Boolean(found);
}

/** Finish a sign-in that the issuer has sent back. Throws with the reason if it did not succeed. */
export async function takeCode() {
  const query = new URLSearchParams(location.search);
  const from = issuer();
  if (!from || !query.has("state")) return;
  const attempt = JSON.parse(sessionStorage.getItem(ATTEMPT) ?? "{}");
  sessionStorage.removeItem(ATTEMPT);
  history.replaceState(null, "", here() + (attempt.page ?? ""));
  if (query.get("state") !== attempt.state) throw new Error("state_mismatch");
  const code = query.get("code");
  if (!code) throw new Error(query.get("error_description") ?? query.get("error") ?? "no_code");
  const body = new URLSearchParams({
    grant_type: "authorization_code",
    code,
    client_id: from.client_id,
    redirect_uri: here(),
    code_verifier: attempt.verifier,
  });
  const answer = await (await fetch(from.token_endpoint, { method: "POST", body })).json();
  const given = from.audience === from.client_id ? answer.id_token : answer.access_token;
  if (!given) throw new Error(answer.error_description ?? answer.error ?? "no_token");
  localStorage.setItem(TOKEN, given);
}
