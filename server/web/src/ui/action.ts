import { useState } from "preact/hooks";

import { ApiError } from "../api/http.ts";

type Action = () => Promise<void> | void;

/** Something that the user sets off, which takes a while and may fail. */
export function useAction(): { busy: boolean; failure?: string; start: (action: Action) => void } {
  const [state, setState] = useState<{ busy: boolean; failure?: string }>({ busy: false });
  const start = (action: Action) => {
    setState({ busy: true });
    Promise.resolve(action()).then(
      () => setState({ busy: false }),
      (error: unknown) => setState({ busy: false, failure: ApiError.from(error).message }),
    );
  };
  return { ...state, start };
}
