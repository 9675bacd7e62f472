import type { EmissionsFile } from "./emissions.ts";

/** Each character is the likeliest class of a frame, with _ for the blank. Below it is the runner-up, if any. */
const LIKELIEST = "___ff_ll_ii_gg_hh_tt__  __rr_ee_cc_oo_rr_dd_ee_rr___";
const RUNNER_UP = "   _  _  _e _  __ _   _   _  _i _k aa __ _t aa _    ";

/** Made-up probabilities, to try the page with. */
export function sample(): { file: EmissionsFile; tokens: string[] } {
  const tokens = Array.from("_ acdefghiklort");
  const values = Array.from(LIKELIEST).flatMap((likeliest, frame) => {
    const runnerUp = RUNNER_UP.charAt(frame).trim();
    const weights = tokens.map((token, label) =>
      token === likeliest ? 1 : token === runnerUp ? 0.25 + (frame % 4) / 6 : ((frame * 7 + label * 5) % 11) ** 3 / 8e4,
    );
    const total = weights.reduce((sum, weight) => sum + weight);
    return weights.map((weight) => weight / total);
  });
  const whole = { frames: LIKELIEST.length, classes: tokens.length, values: Float32Array.from(values) };
  return { file: { name: "A made-up example", rows: 1, whole }, tokens };
}
