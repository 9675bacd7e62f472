import type { ComponentChildren } from "preact";
import { useErrorBoundary, useLayoutEffect } from "preact/hooks";

import { connected } from "./api/http.ts";
import { IDLE_MS, ONCE, usePoll } from "./api/poll.ts";
import { readSession, session, signOut } from "./api/session.ts";
import { link, type Route, useRoute } from "./state/route.ts";
import { useStore } from "./state/store.ts";
import { switchTheme, usePalette } from "./state/theme.ts";
import { useAction } from "./ui/action.ts";
import { IconButton } from "./ui/controls.tsx";
import { Empty, ErrorNotice, Loading, Notice } from "./ui/notices.tsx";
import { ComparePage } from "./views/compare/page.tsx";
import { DecodePage } from "./views/decoding/page.tsx";
import { RUN_VIEWS, RunPage } from "./views/run/page.tsx";
import { RunsPage } from "./views/runs/page.tsx";
import { SignInPage } from "./views/sign_in.tsx";

function Page({ route }: { route: Route }) {
  if (route.view === "runs") return <RunsPage />;
  if (route.view === "compare") return <ComparePage />;
  if (route.view === "decode") return <DecodePage />;
  if (RUN_VIEWS.has(route.view) && route.text("run"))
    return <RunPage key={route.text("run")} name={route.text("run")} />;
  return (
    <Empty title="There is no such page">
      <a href={link("runs")}>See all runs</a>
    </Empty>
  );
}

/** A fault in a view leaves the rest of the page working, until the address changes. */
function Contained({ route, children }: { route: Route; children: ComponentChildren }) {
  const [error, reset] = useErrorBoundary(reportError) as [unknown, () => void];
  // eslint-disable-next-line hooks/exhaustive-deps -- `reset` is another function in each render.
  useLayoutEffect(() => (error ? reset() : undefined), [route]);
  if (!error) return children;
  return <Notice tone="danger">This view could not be drawn: {error instanceof Error && error.message}</Notice>;
}

function Account({ name }: { name?: string }) {
  const { busy, start } = useAction();
  return (
    <>
      <span class="muted name account">{name}</span>
      <button type="button" class="button" disabled={busy} onClick={() => start(signOut)}>
        Sign out
      </button>
    </>
  );
}

function TopBar({ view }: { view: string }) {
  const { dark } = usePalette();
  const user = useStore(session);
  return (
    <header class="top-bar">
      <a class="brand" href={link("runs")}>
        <img src="assets/icon.svg" alt="" width={22} height={22} />
        Outfeed
      </a>
      <nav aria-label="Main">
        <a href={link("runs")} aria-current={view !== "decode" && "page"}>
          Runs
        </a>
        <a href={link("decode")} aria-current={view === "decode" && "page"}>
          Decoder
        </a>
      </nav>
      {user?.required && user.signedIn && <Account name={user.name} />}
      <IconButton icon={dark ? "sun" : "moon"} label={dark ? "Light theme" : "Dark theme"} onClick={switchTheme} />
    </header>
  );
}

export function App() {
  const route = useRoute();
  const [user, online] = [useStore(session), useStore(connected)];
  const { error } = usePoll(readSession, user ? ONCE : IDLE_MS);
  const place = `${route.view} ${route.text("run")} ${route.text("chart")}`;
  useLayoutEffect(() => scrollTo(0, 0), [place]);
  return (
    <>
      <TopBar view={route.view} />
      {!online && (
        <div class="offline" role="alert">
          <span class="spinner" />
          The server does not answer. Trying again…
        </div>
      )}
      <main>
        <ErrorNotice error={error} />
        <Contained route={route}>
          {!user ? <Loading /> : user.required && !user.signedIn ? <SignInPage /> : <Page route={route} />}
        </Contained>
      </main>
      <p id="chart-keys" hidden>
        Arrow keys move the cursor. Plus and minus zoom, Shift with an arrow pans, and 0 resets.
      </p>
    </>
  );
}
