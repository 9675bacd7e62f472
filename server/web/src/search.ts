import type { Config } from "./config.ts";

/**
 * Text matches if it holds every word of the query, in any case. In a word, * stands for any text. A word that begins
 * with - must be absent. Given a config with such a key, KEY=VALUE is about that key's whole value.
 */
export function matcher(query: string): (text: string, config?: Config) => boolean {
  const terms = query
    .toLowerCase()
    .split(/\s+/)
    .filter(Boolean)
    .map((word) => ({ absent: /^-./.test(word), word: word.replace(/^-(?=.)/, "") }));
  return (text, config) => {
    const lower = text.toLowerCase();
    return terms.every(
      ({ absent, word }) => (hasSetting(config, word) ?? holdsInOrder(lower, word.split("*"))) !== absent,
    );
  };
}

/** A run is searched by its name, its tags and its config. */
export function runMatcher(query: string): (run: { name: string; tags: string[] }, config: Config) => boolean {
  const matches = matcher(query);
  return ({ name, tags }, config) =>
    !query || matches([name, ...tags, ...Array.from(config, (setting) => setting.join("="))].join("\n"), config);
}

/** Undefined if the word names no key of the config, in full or by its last parts. */
function hasSetting(config: Config | undefined, word: string): boolean | undefined {
  const [, name, wanted] = /^([^=]+)=(.+)$/s.exec(word) ?? [];
  if (!config || name === undefined || wanted === undefined) return undefined;
  const values = [...config].flatMap(([key, value]) =>
    `.${key.toLowerCase()}`.endsWith(`.${name}`) ? value.toLowerCase() : [],
  );
  const whole = [wanted, `"${wanted}"`].map((pattern) => `\0${pattern}\0`.split("*"));
  const sameNumber = (value: string) => Number(value) === Number(wanted) && Math.abs(Number(value)) < 2 ** 53;
  const matches = (value: string) => sameNumber(value) || whole.some((pieces) => holdsInOrder(`\0${value}\0`, pieces));
  return values.length === 0 ? undefined : values.some(matches);
}

function holdsInOrder(text: string, pieces: string[]): boolean {
  let from = 0;
  for (const piece of pieces) {
    from = text.indexOf(piece, from);
    if (from < 0) return false;
    from += piece.length;
  }
  return true;
}
