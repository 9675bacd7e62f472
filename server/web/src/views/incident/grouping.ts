import type { Alert } from "@proto/watchdog";

/** The latest fault first, and each one's symptoms after it in the order in which they came. */
export function inGroups<Listed extends Pick<Alert, "number" | "symptomOf">>(alerts: Listed[]): Listed[] {
  const numbers = new Set(alerts.map(({ number }) => number));
  const leaders = alerts.filter(({ symptomOf }) => !numbers.has(symptomOf));
  return leaders.toReversed().flatMap((one) => [one, ...alerts.filter(({ symptomOf }) => symptomOf === one.number)]);
}
