import { SECOND_MS } from '../api/duration.ts';
import type { Rejection } from '../eviction/decision.ts';
import { describeUnreadPdb } from '../messages/wait-reasons.ts';
import type { ErrorResponse } from './errors.ts';

/** As in kubectl. */
const RETRY_DELAY_MS = 5 * SECOND_MS;

/** Explains a rejection by a PDB that is not in the snapshot. The API server names it only in the cause's message. */
export function convertUnreadPdbRejection(
  { causes, message }: ErrorResponse,
  namespace: string,
  now: number,
): Rejection {
  const details = causes.find(({ reason }) => reason === 'DisruptionBudget')?.message;
  const object = describeUnreadPdb(namespace, /disruption budget (\S+)/.exec(details ?? '')?.[1]);
  return {
    unreadPdbWait: { code: 'BudgetRefused', object, details: details ?? message },
    retryAt: now + RETRY_DELAY_MS,
  };
}
