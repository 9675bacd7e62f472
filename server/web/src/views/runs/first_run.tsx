import { session } from "../../api/session.ts";
import { useStore } from "../../state/store.ts";
import { Empty, Snippet } from "../../ui/notices.tsx";

/** What an empty server shows. */
export function FirstRun() {
  const user = useStore(session);
  const server = JSON.stringify(`${location.hostname}:${user?.grpcPort ?? 7411}`);
  const code = `import outfeed

with outfeed.Run("hello/first", server=${server}) as run:
    for step in range(1, 1001):
        run.log({"loss": step ** -0.5}, step=step)`;
  return (
    <Empty title="No runs yet">
      <p>Install the Python client from a clone of Outfeed:</p>
      <Snippet code="pip install ./client/python" />
      <p>Then log a first run{user?.required && ", with a token in OUTFEED_TOKEN"}. It will appear here by itself.</p>
      <Snippet code={code} />
    </Empty>
  );
}
