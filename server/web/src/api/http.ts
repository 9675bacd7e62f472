import { Store } from "../state/store.ts";
import { sessionKey } from "./session_key.ts";

const TIMEOUT_MS = 60_000;
/** A link that drops packets gives no error, so this long without any answer counts as one. */
const SILENCE_MS = 10_000;

let answers = 0;

export class ApiError extends Error {
  constructor(
    /** A gRPC code such as NOT_FOUND, or UNREACHABLE if the server did not answer. */
    readonly code: string,
    message: string,
  ) {
    super(message);
  }

  static from(error: unknown): ApiError {
    if (error instanceof ApiError) return error;
    return new ApiError("INTERNAL", error instanceof Error ? error.message : String(error));
  }
}

/** Whether the latest request got an answer. */
export const connected = new Store(true);
/** Counts the answers that asked for a token. */
export const refusals = new Store(0);

function errorOf(status: number, body: string): ApiError {
  try {
    const { code, message } = JSON.parse(body) as { code?: unknown; message?: unknown };
    if (typeof code === "string" && typeof message === "string") return new ApiError(code, message);
  } catch {
    // It is some proxy's page.
  }
  const code = status >= 502 && status <= 504 ? "UNREACHABLE" : "UNKNOWN";
  return new ApiError(code, `the server, or a proxy before it, answered with HTTP status ${status}`);
}

/** Returns the reply's text. The path is relative, so that a proxy may serve the page under a prefix. */
export async function send(method: string, path: string, body?: string, signal?: AbortSignal): Promise<string> {
  let error: ApiError;
  const answersBefore = answers;
  const silence = setTimeout(() => connected.set(answers > answersBefore && connected.get()), SILENCE_MS);
  try {
    const response = await fetch(path, {
      method,
      body,
      headers: { "Content-Type": "application/json", "Outfeed-Session-Key": sessionKey() },
      signal: AbortSignal.any([AbortSignal.timeout(TIMEOUT_MS), ...(signal ? [signal] : [])]),
    });
    answers += 1;
    const text = await response.text();
    if (response.ok) {
      connected.set(true);
      return text;
    }
    error = errorOf(response.status, text);
  } catch {
    signal?.throwIfAborted();
    error = new ApiError("UNREACHABLE", "the server does not answer");
  } finally {
    clearTimeout(silence);
  }
  connected.set(error.code !== "UNREACHABLE");
  if (error.code === "UNAUTHENTICATED" && path !== "api/session") refusals.set(refusals.get() + 1);
  throw error;
}
