import { useState } from "preact/hooks";

import { signIn } from "../api/session.ts";
import { useAction } from "../ui/action.ts";
import { Notice } from "../ui/notices.tsx";
import { useTitle } from "../ui/title.ts";

/** It stands in for the view that the address names, which follows once the token is accepted. */
export function SignInPage() {
  useTitle("Sign in");
  const [token, setToken] = useState("");
  const { busy, failure, start } = useAction();
  const submit = (event: Event) => {
    event.preventDefault();
    start(() => signIn(token.trim()));
  };
  return (
    <form class="panel sign-in" onSubmit={submit}>
      <h1>Sign in</h1>
      <p class="muted">
        This server asks for a token: the same that jobs take from <code>OUTFEED_TOKEN</code>.
      </p>
      <label class="field">
        Token
        <input
          type="password"
          autocomplete="current-password"
          required
          value={token}
          onInput={(event) => setToken(event.currentTarget.value)}
        />
      </label>
      {failure && <Notice tone="danger">{failure}</Notice>}
      <button class="button primary" disabled={busy}>
        Sign in
      </button>
    </form>
  );
}
