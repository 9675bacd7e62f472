const PATHS = {
  alert: "M8 2.2 14.4 13.4H1.6ZM8 6.5v3.2M8 11.6v.1",
  check: "m3.2 8.6 3 3 6.6-7.2",
  chevron: "m4.5 6.2 3.5 3.6 3.5-3.6",
  close: "m4 4 8 8m0-8-8 8",
  copy: "M5.5 5.5h8v8h-8ZM2.5 10.5v-8h8",
  download: "M8 2.5v8M4.6 7.3 8 10.7l3.4-3.4M3 13.5h10",
  enlarge: "M9.5 2.5h4v4m0-4L9.3 6.7M6.5 13.5h-4v-4m0 4 4.2-4.2",
  moon: "M13.5 9.6A5.8 5.8 0 0 1 6.4 2.5a5.8 5.8 0 1 0 7.1 7.1Z",
  pin: "M5 2.5h6M6.2 2.5v4L4 9.8h8L9.8 6.5v-4M8 9.8v4",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9Zm3.3 7.8 3.2 3.2",
  shrink: "M13.3 6.7h-4v-4m0 4 4.2-4.2M2.7 9.3h4v4m0-4-4.2 4.2",
  stop: "M4 4h8v8H4Z",
  sun: "M8 5.2a2.8 2.8 0 1 0 0 5.6 2.8 2.8 0 0 0 0-5.6ZM8 1.5v1M8 13.5v1M1.5 8h1M13.5 8h1M3.4 3.4l.7.7M11.9 11.9l.7.7M3.4 12.6l.7-.7M11.9 4.1l.7-.7",
  upload: "M8 10.7v-8M4.6 5.9 8 2.5l3.4 3.4M3 13.5h10",
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }) {
  return (
    <svg class="icon" viewBox="0 0 16 16" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
