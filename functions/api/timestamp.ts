import * as z from 'zod';

/** Epoch milliseconds in a stored format. A Date cannot represent every number. */
export const timestampSchema = z
  .number()
  .min(0, 'expected a time after 1970')
  .max(Date.UTC(9999, 0), 'expected a time before the year 9999');

export const parseTime = (time?: Date | string | null) => (time ? new Date(time).getTime() : undefined);
