// Colour scales for maps. Each rises or falls steadily in lightness from its resting point, and none sets red against
// green, so they read the same with any colour vision.

export const STOPS = {
  sequential: {
    light: ["#f6f8fc", "#c3d7f3", "#7ea9e6", "#3d74d0", "#234a9a", "#122555"],
    dark: ["#181c25", "#1f3566", "#2b5bb0", "#4f8de6", "#99c4f7", "#ecf5ff"],
  },
  diverging: {
    light: ["#1d4796", "#5b93dc", "#b9d3f1", "#eef0f3", "#fbcf9b", "#ee8a33", "#a8430a"],
    dark: ["#5f9be8", "#3d6db5", "#2b4368", "#242933", "#70451f", "#d97b25", "#ffc56e"],
  },
};

export type RampKind = keyof typeof STOPS;

/** How many theme.css has. */
export const LINE_COLOURS = 8;

const LEVELS = 128;

/** Returns the colour of a fraction from 0 to 1. */
export function ramp(kind: RampKind, dark: boolean): (fraction: number) => string {
  const stops = STOPS[kind][dark ? "dark" : "light"];
  const channel = (stop: number, offset: number) => parseInt(stops[stop]?.slice(offset, offset + 2) ?? "0", 16);
  const colours = Array.from({ length: LEVELS + 1 }, (_, level) => {
    const position = (level / LEVELS) * (stops.length - 1);
    const [below, share] = [Math.floor(position), position % 1];
    const mixed = [1, 3, 5].map((at) => channel(below, at) * (1 - share) + channel(below + 1, at) * share);
    return `rgb(${mixed.map(Math.round).join(" ")})`;
  });
  return (fraction) => colours[Math.round(Math.max(0, Math.min(fraction, 1)) * LEVELS)] ?? "transparent";
}
