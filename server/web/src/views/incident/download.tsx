import { WatchdogService } from "@proto/watchdog";
import type { ComponentChildren } from "preact";

import { call } from "../../api/call.ts";
import { useAction } from "../../ui/action.ts";
import { Icon } from "../../ui/icon.tsx";

async function download(run: string, id: string): Promise<void> {
  const parts: BlobPart[] = [];
  let [pageToken, stem] = ["", "tensor"];
  do {
    const page = await call(WatchdogService.method.getRawTensor, { run, id, pageToken });
    if (page.tensor) stem = `${page.tensor.name.slice(-120)}-step${page.tensor.step}-rank${page.tensor.rank}`;
    parts.push(new Uint8Array(page.npy));
    pageToken = page.nextPageToken;
  } while (pageToken);
  const anchor = document.createElement("a");
  anchor.href = URL.createObjectURL(new Blob(parts, { type: "application/octet-stream" }));
  anchor.download = `${stem.replace(/[^\p{L}\p{N}.-]+/gu, "_")}.npy`;
  anchor.click();
  setTimeout(() => URL.revokeObjectURL(anchor.href), 60_000);
}

/** Saves a kept tensor as a .npy file. */
export function Download(props: { run: string; id: string; primary?: boolean; children: ComponentChildren }) {
  const { busy, failure, start } = useAction();
  return (
    <>
      <button
        type="button"
        class={props.primary ? "button primary" : "button"}
        disabled={busy}
        onClick={() => start(() => download(props.run, props.id))}
      >
        <Icon name="download" />
        {props.children}
      </button>
      {failure && (
        <span class="bad wrap" role="alert">
          {" "}
          {failure}
        </span>
      )}
    </>
  );
}
