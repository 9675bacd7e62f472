import { type Run, RunService, RunState } from "@proto/run";
import { useRef, useState } from "preact/hooks";

import { call } from "../../api/call.ts";
import { refresh } from "../../api/poll.ts";
import { session } from "../../api/session.ts";
import { useStore } from "../../state/store.ts";
import { useAction } from "../../ui/action.ts";
import { Icon } from "../../ui/icon.tsx";
import { Notice } from "../../ui/notices.tsx";

/** Asks a run to stop, or withdraws the request, after a question. */
export function StopButton({ run }: { run: Run }) {
  const dialog = useRef<HTMLDialogElement>(null);
  // Fixed when the dialog opens, so that a stop from elsewhere cannot turn it into its opposite.
  const [clear, setClear] = useState(false);
  const [reason, setReason] = useState("");
  const { busy, failure, start } = useAction();
  const allowed = useStore(session)?.canWrite === true;
  const running = run.state === RunState.RUNNING;

  const open = () => {
    setClear(run.stop !== undefined);
    dialog.current?.showModal();
  };
  const submit = (event: Event) => {
    event.preventDefault();
    start(async () => {
      await call(RunService.method.stopRun, { run: run.name, clear, reason: clear ? "" : reason });
      dialog.current?.close();
      refresh();
    });
  };
  return (
    <div class="stop">
      {run.stop && (
        <span class="muted name" title={run.stop.reason}>
          Asked to stop: {run.stop.reason}
        </span>
      )}
      {(run.stop !== undefined || run.state !== RunState.FINISHED) && (
        <button
          type="button"
          class={running && !run.stop ? "button danger" : "button"}
          disabled={!allowed}
          title={allowed ? undefined : "Your token may only read"}
          onClick={open}
        >
          {!run.stop && <Icon name="stop" />}
          {run.stop ? "Withdraw stop" : "Stop"}
        </button>
      )}
      <dialog ref={dialog} aria-label={clear ? "Withdraw the stop" : "Stop the run"}>
        <form onSubmit={submit}>
          <h2>
            {clear ? "Withdraw the stop of" : "Stop"} <span class="name-inline">{run.name}</span>?
          </h2>
          <p class="muted">
            {clear
              ? "A job that has already stopped stays so. One that is restarted will no longer be asked to stop."
              : `${running ? "The job sees run.should_stop and ends by itself; nothing is killed." : "The job is not running, so this stops it if it is launched again."} The request holds through restarts until it is withdrawn.`}
          </p>
          {!clear && (
            <label class="field">
              Reason, for the job's log
              <input type="text" value={reason} onInput={(event) => setReason(event.currentTarget.value)} />
            </label>
          )}
          {failure && <Notice tone="danger">{failure}</Notice>}
          <div class="toolbar">
            <button type="button" class="button push" onClick={() => dialog.current?.close()}>
              Cancel
            </button>
            <button class={`button primary ${clear ? "" : "danger"}`} disabled={busy}>
              {clear ? "Withdraw" : "Stop the run"}
            </button>
          </div>
        </form>
      </dialog>
    </div>
  );
}
