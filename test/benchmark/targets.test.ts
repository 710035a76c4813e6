import { describe, expect, test } from 'vitest';
import { evaluateDrainTimeTargets } from './drain-time-targets.ts';
import { getPeakMemoryMb, IMPLEMENTATIONS } from './implementations.ts';
import { getLowerBoundMs } from './lower-bound.ts';
import { summarizeRuns } from './measurement.ts';
import { calculateCost } from './pricing.ts';
import { formatTargetResults } from './report.ts';
import { getGeometricMean, getMaximum, getMedian } from './statistics.ts';
import { evaluateTarget, getExitCode } from './targets.ts';
import { getWorkload, NAMED_WORKLOADS } from './workloads.ts';

const NON_FINITE_VALUES = [NaN, Infinity, -Infinity, undefined, null];

describe('evaluateTarget', () => {
  test.each([
    [9, { under: 10 }, 'met'],
    [10, { under: 10 }, 'missed'],
    [10, { atMost: 10 }, 'met'],
    [11, { atMost: 10 }, 'missed'],
    [10, { atLeast: 10 }, 'met'],
    [9, { atLeast: 10 }, 'missed'],
  ])('reports %d against %j as %s', (measured, target, expectedStatus) => {
    expect(evaluateTarget('metric', measured, target).status).toBe(expectedStatus);
  });

  test.each(NON_FINITE_VALUES)('reports a measurement or threshold of %s as invalid', (value) => {
    const results = ['under', 'atMost', 'atLeast'].flatMap((comparison) => [
      evaluateTarget('metric', value, { [comparison]: 10 }),
      evaluateTarget('metric', 10, { [comparison]: value }),
    ]);
    expect(results.map(({ status }) => status)).toEqual(Array(6).fill('invalid'));
  });
});

test.each([
  ['met', 0],
  ['inapplicable', 0],
  ['missed', 1],
  ['invalid', 1],
])('a target that is %s gives exit code %i', (status, expectedCode) => {
  expect(getExitCode([{ status: 'met' }, { status }])).toBe(expectedCode);
});

describe.each([
  ['getMedian', getMedian, 4],
  ['getMaximum', getMaximum, 128],
  ['getGeometricMean', getGeometricMean, 8],
])('%s', (_, aggregate, expected) => {
  test('aggregates a finite sample', () => expect(aggregate([128, 1, 4])).toBeCloseTo(expected));
  test('returns NaN for an empty sample', () => expect(aggregate([])).toBeNaN());
  test.each(NON_FINITE_VALUES)('returns NaN for a sample with %s', (value) => {
    expect(aggregate([value, 1, 4])).toBeNaN();
  });
});

test('peak memory is NaN if there is no invocation or one reported no memory', () => {
  expect([getPeakMemoryMb([]), getPeakMemoryMb([{ memoryMb: 100 }, {}])]).toEqual([NaN, NaN]);
});

test('cost is NaN if no invocation completed', () => {
  const aws = { listResources: () => [] };
  expect(calculateCost(aws, [{ transitions: 9 }], [{ rejected: true, durationMs: 0 }]).dollars).toBeNaN();
});

describe('drain time targets', () => {
  const createRun = (overrides) => ({
    cordonLatencyMs: 50,
    requestCount: 30,
    dollars: 0.0003,
    hasTimedOut: false,
    errors: [],
    invariantViolations: [],
    ...overrides,
  });

  /**
   * Summarizes three runs per implementation. Spillway takes `overheadMs` more than the lower bound, and kubectl takes
   * `kubectlFactor` times the lower bound. `firstRuns['WORKLOAD/IMPLEMENTATION']` overrides fields of the first run.
   */
  function evaluateRuns({
    workloads = NAMED_WORKLOADS,
    implementations = IMPLEMENTATIONS,
    kubectlFactor = 10,
    overheadMs = 0,
    firstRuns = {},
    isGenerated = false,
  }) {
    const comparisons = workloads.map((workload) => {
      const lowerBoundMs = getLowerBoundMs(workload);
      const kubectlRun =
        workload.name === 'singleton'
          ? { durationMs: NaN, hasTimedOut: true }
          : { durationMs: lowerBoundMs * kubectlFactor };
      const entries = implementations.map(({ name, isBaseline }) => {
        const run = createRun(isBaseline ? kubectlRun : { durationMs: lowerBoundMs + overheadMs });
        return [name, summarizeRuns([{ ...run, ...firstRuns[`${workload.name}/${name}`] }, run, run])];
      });
      return { workload, summaries: Object.fromEntries(entries) };
    });
    const targetResults = evaluateDrainTimeTargets(comparisons, implementations, { isGenerated });
    return { exitCode: getExitCode(targetResults), lines: formatTargetResults(targetResults).split('\n') };
  }
  const selectImplementations = (...names) => IMPLEMENTATIONS.filter(({ name }) => names.includes(name));
  const KUBECTL_AND_CLI = selectImplementations('kubectl', 'cli');

  test('are all met by drains at the lower bound, although kubectl times out on singleton', () => {
    expect(evaluateRuns({})).toEqual({
      exitCode: 0,
      lines: ['Targets: 66 met, 0 missed, 0 invalid, 0 inapplicable'],
    });
  });

  test.each([
    ['small/cli', { durationMs: NaN }, 'small, cli: the duration is NaN'],
    ['small/cli', { durationMs: Infinity }, 'small, cli: the duration is NaN'],
    ['small/cli', { requestCount: undefined }, 'small, cli, requests: the measurement is NaN'],
    ['mixed/warm', { cordonLatencyMs: NaN }, 'mixed, warm, event to cordon: the measurement is NaN'],
    ['mixed/cold', { dollars: undefined }, 'mixed, cold, cost: the measurement is NaN'],
    ['singleton/cli', { durationMs: NaN, hasTimedOut: true }, 'singleton, cli: timed out'],
    ['dense/cli', { errors: ['exited with code 1'] }, 'dense, cli: exited with code 1'],
    ['dense/warm', { invariantViolations: ['downtime'] }, 'dense, warm: invariant violated: downtime'],
    ['dense/kubectl', { durationMs: NaN, hasTimedOut: true }, 'dense, kubectl: timed out'],
    ['singleton/kubectl', { errors: ['exited with code 1'] }, 'singleton, kubectl: exited with code 1'],
  ])('are invalid if one of three runs of %s has %o', (key, overrides, expectedMessage) => {
    const { exitCode, lines } = evaluateRuns({ firstRuns: { [key]: overrides } });
    expect(lines).toContain(`INVALID ${expectedMessage}`);
    expect(exitCode).toBe(1);
  });

  test('are invalid if there are no runs', () => {
    const comparisons = [{ workload: getWorkload('small'), summaries: { cli: summarizeRuns([]) } }];
    expect(evaluateDrainTimeTargets(comparisons, selectImplementations('cli'), {})).toContainEqual({
      status: 'invalid',
      message: 'small, cli: the duration is NaN',
    });
  });

  test("are not affected by kubectl's invariant violations", () => {
    expect(evaluateRuns({ firstRuns: { 'small/kubectl': { invariantViolations: ['downtime'] } } }).exitCode).toBe(0);
  });

  test('allow 1 s over the lower bound, and 1 s more each for dense and for a cold start', () => {
    const workloads = ['small', 'dense'].map(getWorkload);
    const { exitCode, lines } = evaluateRuns({ workloads, overheadMs: 2500 });
    expect(lines.filter((line) => line.startsWith('MISSED'))).toEqual([
      'MISSED small, cli, time over the lower bound: 2500 ms, target at most 1000 ms',
      'MISSED dense, cli, time over the lower bound: 2500 ms, target at most 2000 ms',
      'MISSED small, warm, time over the lower bound: 2500 ms, target at most 1000 ms',
      'MISSED dense, warm, time over the lower bound: 2500 ms, target at most 2000 ms',
      'MISSED small, cold, time over the lower bound: 2500 ms, target at most 2000 ms',
    ]);
    expect(exitCode).toBe(1);
  });

  test('require a 3.3x mean speedup on the standard workloads, even if the lower bounds do not allow it', () => {
    const { exitCode, lines } = evaluateRuns({ kubectlFactor: 3.2 });
    expect(lines.slice(0, -1)).toEqual(
      ['cli', 'warm', 'cold'].map((name) => `MISSED ${name}, mean speedup over kubectl: 3.20x, target at least 3.30x`),
    );
    expect(exitCode).toBe(1);
  });

  test.each([
    [
      'inapplicable if the lower bounds do not allow it',
      { kubectlFactor: 3.2 },
      'INAPPLICABLE cli, mean speedup over kubectl: the lower bounds allow at most 3.20x, below the target of 3.30x',
      0,
    ],
    [
      'missed if the lower bounds allow it',
      { kubectlFactor: 4, overheadMs: 600 },
      'MISSED cli, mean speedup over kubectl: 2.50x, target at least 3.30x',
      1,
    ],
    [
      'invalid if kubectl has no duration',
      { kubectlFactor: NaN },
      'INVALID cli, mean speedup over kubectl: the measurement is NaN',
      1,
    ],
  ])('report the mean speedup on generated workloads as %s', (_, options, expectedLine, expectedCode) => {
    const workloads = [{ ...getWorkload('small'), name: 'generated' }];
    const { exitCode, lines } = evaluateRuns({
      workloads,
      implementations: KUBECTL_AND_CLI,
      isGenerated: true,
      ...options,
    });
    expect(lines).toContain(expectedLine);
    expect(exitCode).toBe(expectedCode);
  });

  test.each([
    [{ implementations: selectImplementations('cli') }, '--no-kubectl excludes the baseline'],
    [
      { implementations: KUBECTL_AND_CLI, workloads: ['small', 'dense', 'mixed'].map(getWorkload) },
      'it requires all standard workloads; not run: budgeted, stateful',
    ],
  ])('report the mean speedup of a partial run as inapplicable, with the reason (%#)', (options, expectedReason) => {
    const { exitCode, lines } = evaluateRuns(options);
    expect(lines.slice(0, -1)).toEqual([`INAPPLICABLE cli, mean speedup over kubectl: ${expectedReason}`]);
    expect(exitCode).toBe(0);
  });
});
