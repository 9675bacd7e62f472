// Half of the token. The other half is a cookie, which the browser also gives to the host's other ports.

// A proxy may serve several servers under one origin.
const name = () => `outfeed-session-key ${location.pathname}`;

export function sessionKey(): string {
  try {
    return localStorage.getItem(name()) ?? "";
  } catch {
    return ""; // The browser blocks storage, and a server without tokens needs none.
  }
}

export function keepSessionKey(key: string): void {
  localStorage.setItem(name(), key);
}
