import { useLayoutEffect, useState } from "preact/hooks";

/** Follows the content width of the element that is given the returned ref. It is 0 at first. */
export function useWidth(): [element: HTMLElement | null, width: number, ref: (element: HTMLElement | null) => void] {
  const [element, setElement] = useState<HTMLElement | null>(null);
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    if (!element) return;
    setWidth(element.clientWidth);
    // In a later frame, since an observer that changes the layout at once is reported as a loop.
    const observer = new ResizeObserver(() => requestAnimationFrame(() => setWidth(element.clientWidth)));
    observer.observe(element);
    return () => observer.disconnect();
  }, [element]);
  return [element, width, setElement];
}
