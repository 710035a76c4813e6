import { createServerClock } from '../functions/api/clock.ts';

/** This machine's clock, until a response of the API server shows that it is wrong. */
export const clock = createServerClock();
