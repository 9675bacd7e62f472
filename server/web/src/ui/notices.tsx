import type { ComponentChildren } from "preact";
import { useRef, useState } from "preact/hooks";

import type { ApiError } from "../api/http.ts";
import { IconButton } from "./controls.tsx";
import { Icon } from "./icon.tsx";

export function Notice({ tone, children }: { tone: "danger" | "warning"; children: ComponentChildren }) {
  return (
    <div class={`notice ${tone}`} role="alert">
      <Icon name="alert" />
      <div>{children}</div>
    </div>
  );
}

/** For a poll's error. The page as a whole reports a lost connection, and asks for a token. */
export function ErrorNotice({ error }: { error?: ApiError }) {
  if (!error || error.code === "UNREACHABLE" || error.code === "UNAUTHENTICATED") return null;
  return <Notice tone="danger">{error.message}</Notice>;
}

export function Empty({ title, children }: { title: string; children?: ComponentChildren }) {
  return (
    <section class="empty">
      <h2>{title}</h2>
      {children}
    </section>
  );
}

/** It appears only if the wait lasts. */
export function Loading() {
  return (
    <p class="loading" aria-busy="true">
      Loading…
    </p>
  );
}

export function Snippet({ code }: { code: string }) {
  const text = useRef<HTMLPreElement>(null);
  const [copied, setCopied] = useState(false);
  const copy = async () => {
    try {
      await navigator.clipboard.writeText(code);
      setCopied(true);
      setTimeout(() => setCopied(false), 1500);
    } catch {
      // Over plain HTTP there is no clipboard, so the text is left ready to copy.
      if (text.current) getSelection()?.selectAllChildren(text.current);
    }
  };
  return (
    <div class="snippet">
      <pre ref={text}>{code}</pre>
      <IconButton icon={copied ? "check" : "copy"} label="Copy" onClick={() => void copy()} />
    </div>
  );
}
