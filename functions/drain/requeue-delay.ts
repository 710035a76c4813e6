import { MINUTE_MS, SECOND_MS } from '../api/duration.ts';

/** A longer pass needs fewer state transitions, and a shorter one reads operator commands sooner. */
export const PASS_DURATION_MS = 45 * SECOND_MS;

/** The minimum time per loop of the state machine. It grows with `elapsedMs`, which bounds the execution's history. */
export const getMinIterationMs = (elapsedMs: number) => Math.min(5 * MINUTE_MS, elapsedMs / 100);

/** The delay when nothing has progressed for `idleMs`, in a drain that has run for `elapsedMs`. */
export const getBackoffMs = (idleMs: number, elapsedMs: number) =>
  Math.max(Math.min(30 * SECOND_MS, Math.max(2 * SECOND_MS, idleMs / 2)), getMinIterationMs(elapsedMs));

/** The longest time between two reads of the node: a pass, or the Wait state after it. */
export const getMaxIterationMs = (elapsedMs: number) => Math.max(PASS_DURATION_MS, getBackoffMs(Infinity, elapsedMs));

/** A Wait state takes whole seconds. Rounding down ensures that it ends by `wakeAt`. */
export const getWaitSeconds = (delayMs: number, now: number, wakeAt: number) =>
  Math.max(0, Math.floor(Math.min(delayMs, wakeAt - now) / SECOND_MS));
