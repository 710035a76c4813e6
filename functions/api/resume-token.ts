import { SECOND_MS } from './duration.ts';
import { InvalidInputError } from './errors.ts';

export interface ResumeToken {
  /** When the first run started. */
  startedAt: number;
  /** The sort key, `partition/name`, of the first unfinished node. Its partition shows whether the order was by zone. */
  firstSortKey: string;
  /** Finished nodes that may sort after it. */
  finishedNames: string[];
}

export const formatResumeToken = ({ startedAt, firstSortKey, finishedNames }: ResumeToken) =>
  [Math.floor(startedAt / SECOND_MS), firstSortKey, ...finishedNames].join(',');

export function parseResumeToken(text: string): ResumeToken {
  const [seconds = '', firstSortKey = '', ...finishedNames] = text.split(',');
  if (!/^\d+$/.test(seconds) || !firstSortKey.includes('/'))
    throw new InvalidInputError({
      code: 'InvalidResumeToken',
      message: `resume: "${text}" is not a resume token`,
      remedy: "copy the token from the earlier run's report",
    });
  return { startedAt: Number(seconds) * SECOND_MS, firstSortKey, finishedNames };
}
