import { expect, test } from 'vitest';
import { drainReportCodec, nodeStatusCodec, planCodec, rolloutReportCodec } from '../../../functions/api/reports.ts';
import { formatResumeToken, parseResumeToken } from '../../../functions/api/resume-token.ts';
import { listKeys, readFixture } from '../format-v1.ts';

const REPORTS = readFixture('reports');
const STORED_KEY = /^(moved|left|forced|lost|pace|alike|outlook|notStarted|notable|resume|homeless|after|shortened)$/;

test.each([
  ['drainClean', drainReportCodec, { evictedPodCount: 3, forcedPods: [], impacts: [{ reason: 'EmptyDir' }] }],
  ['drainForced', drainReportCodec, { forcedPods: [{ reason: 'BudgetNeverAllows' }] }],
  ['drainAborted', drainReportCodec, { blockers: [{ severity: 'stuck' }] }],
  ['drainOfRollout', drainReportCodec, { evictedPodCount: 1 }],
  ['rolloutClean', rolloutReportCodec, { notStartedCount: 0 }],
  ['rolloutRetire', rolloutReportCodec, { problemNodes: [] }],
  ['rolloutAborted', rolloutReportCodec, { notStartedCount: 1, resumeToken: '1799279936,1/b' }],
  ['rolloutFailed', rolloutReportCodec, { problemNodes: [{ name: 'a' }] }],
  ['plan', rolloutReportCodec, { plan: { nodes: [{ unschedulablePods: [] }, { impacts: [] }] } }],
  ['cliPlan', planCodec, { nodes: [{ name: 'a' }, { steps: [{ offsetSeconds: 0 }, { offsetSeconds: 1 }] }] }],
])('decodes the version 1 report %s, and encodes it without loss', (name, codec, expected) => {
  const report = codec.decode(REPORTS[name]);

  expect(report).toMatchObject(expected);
  expect(listKeys(report).filter((key) => STORED_KEY.test(key))).toEqual([]);
  expect(codec.encode(report)).toEqual(REPORTS[name]);
});

test('decodes a version 1 node status, and encodes it without loss', () => {
  const [stored] = REPORTS.cliStatus.nodes;

  const status = nodeStatusCodec.decode(stored);

  expect(status).toMatchObject({ evictedPodCount: 2, remainingPodCount: 1, blockers: [{ severity: 'stalled' }] });
  expect(nodeStatusCodec.encode(status)).toEqual(stored);
});

test('parses and formats a version 1 resume token', () => {
  const token = parseResumeToken(REPORTS.rolloutAborted.resume);

  expect(token).toEqual({ startedAt: 1_799_279_936_000, firstSortKey: '1/b', finishedNames: [] });
  expect(formatResumeToken(token)).toBe(REPORTS.rolloutAborted.resume);
});
