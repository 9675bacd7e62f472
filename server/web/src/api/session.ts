import { Store } from "../state/store.ts";
import { refusals, send } from "./http.ts";
import { keepSessionKey } from "./session_key.ts";

export interface Session {
  /** The server asks for a token. */
  required: boolean;
  signedIn: boolean;
  /** The token's. */
  name?: string;
  canWrite: boolean;
  /** Where this server listens for jobs. */
  grpcPort?: number;
}

export const session = new Store<Session | undefined>(undefined);

// The token has expired or was revoked.
refusals.subscribe(() => session.set({ required: true, signedIn: false, canWrite: false }));

async function exchange(method: string, body?: string, signal?: AbortSignal): Promise<void> {
  const { key, ...rest } = JSON.parse(await send(method, "api/session", body, signal)) as Session & { key: string };
  if (key) keepSessionKey(key);
  session.set(rest);
}

export function readSession(signal?: AbortSignal): Promise<void> {
  return exchange("GET", undefined, signal);
}

/** The server answers with a key and a cookie that scripts cannot read, so the page keeps no token. */
export function signIn(token: string): Promise<void> {
  return exchange("POST", JSON.stringify({ token }));
}

export async function signOut(): Promise<void> {
  await send("DELETE", "api/session");
  keepSessionKey("");
  await readSession();
}
