import type { Cause, SourceLine } from "@proto/watchdog";

const placeOf = ({ file, line, function: name }: SourceLine) => `${file}:${line} in ${name}`;

/** All of a cause but its summary, which is the headline. */
export function CauseDetails({ cause: { source, evidence, fix, stack } }: { cause: Cause }) {
  return (
    <div class="cause">
      {source && (
        <pre>
          <span class="muted">{placeOf(source)}</span>
          {source.text && `\n${source.text}`}
        </pre>
      )}
      {evidence.length > 0 && (
        <ul aria-label="Evidence">
          {evidence.map((sentence) => (
            <li>{sentence}</li>
          ))}
        </ul>
      )}
      {fix && (
        <p>
          <strong>Fix: </strong>
          {fix}
        </p>
      )}
      {stack.length > 0 && (
        <details>
          <summary>Stack, innermost first</summary>
          <pre>{stack.map((frame) => `${placeOf(frame)}\n    ${frame.text}`).join("\n")}</pre>
        </details>
      )}
    </div>
  );
}
