import { setTimeout } from 'node:timers/promises';

/** The only source of the current time. Tasks get it from their context, and pure functions get `now`. */
export interface Clock {
  /** Epoch milliseconds. */
  now(): number;
  /** Resolves early, without an error, when `signal` aborts. */
  sleep(durationMs: number, signal?: AbortSignal): Promise<void>;
}

export const systemClock: Clock = {
  now: () => Date.now(),
  sleep: (durationMs, signal) => setTimeout(durationMs, undefined, { signal }).catch(() => {}),
};

/** A smaller difference may come from the Date header's resolution and the response's latency. */
const MAX_SKEW_MS = 2000;

/**
 * A clock that follows the API server's when this machine's is wrong. Timestamps of pods and leases are then
 * comparable with `now`. `requestMs` is the duration of the request whose Date header was `serverDate`.
 */
export function createServerClock(localClock: Clock = systemClock) {
  let offsetMs = 0;
  const now = () => localClock.now() + offsetMs;
  function synchronize(serverDate: number, requestMs: number) {
    // The header is rounded down, so it is a lower bound, which later responses raise.
    const lagMs = serverDate - now();
    if (lagMs > (offsetMs === 0 ? MAX_SKEW_MS : 0) || lagMs < -(MAX_SKEW_MS + requestMs)) offsetMs += lagMs;
  }
  return { ...localClock, now, synchronize };
}
