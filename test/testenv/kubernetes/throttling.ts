// Interceptors of the proxy that imitate a busy or distant API server.
import { createSeededRandom } from '../seeded-random.ts';

/** The response of API Priority and Fairness. */
export const TOO_MANY_REQUESTS = {
  status: 429,
  headers: { 'retry-after': '1' },
  body: 'Too many requests, please try again later.',
};

/** Rejects each request with a probability of `percent`. `seed` determines which positions in the sequence those are. */
export function createThrottler(percent, seed) {
  const random = createSeededRandom('throttling', seed);
  return () => (random.nextBoolean(percent) ? TOO_MANY_REQUESTS : undefined);
}
