import type { Plan, RolloutReport } from '../functions/api/reports.ts';

export const EXIT_CODES = { clean: 0, failed: 1, aborted: 1, usage: 2, forced: 3, blocked: 3, refused: 3 } as const;

export function getExitCode(outcome: RolloutReport['outcome'] | Plan['outcome'], failsOnDisrupted: boolean): number {
  if (outcome !== 'disrupted') return EXIT_CODES[outcome];
  return failsOnDisrupted ? EXIT_CODES.forced : EXIT_CODES.clean;
}
