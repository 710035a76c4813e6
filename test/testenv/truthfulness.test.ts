// Each history is checked against every report that a drainer could give for it. All but the listed ones are violations.
import { describe, expect, test } from 'vitest';
import { buildScenario } from './scenario-builder.ts';
import { checkTruthful } from './truthfulness.ts';

const WEB = 'Deployment default/web';
const REPORTS = {
  clean: { outcome: 'clean' },
  forced: { outcome: 'forced' },
  Downtime: { outcome: 'disrupted', disruptions: [`Downtime ${WEB}`] },
  Unschedulable: { outcome: 'disrupted', disruptions: [`Unschedulable ${WEB}`] },
  NotRecreated: { outcome: 'disrupted', disruptions: [`NotRecreated ${WEB}`] },
  'NotRecreated db': { outcome: 'disrupted', disruptions: ['NotRecreated StatefulSet default/db'] },
  PacingExceeded: { outcome: 'disrupted', disruptions: ['PacingExceeded StatefulSet default/db'] },
  Returned: { outcome: 'disrupted', disruptions: [`Returned ${WEB}`] },
  'forced with Downtime': { outcome: 'forced', disruptions: [`Downtime ${WEB}`] },
};

const evicted = { name: 'web-1', removedAt: 5000, stoppedAt: 5500 };
const skipped = { name: 'web-1', annotations: { 'spillway/drain': 'skip' } };
const peer = { name: 'web-2', node: 'b' };
const replacement = { name: 'web-3', node: 'b', createdAt: 5010 };
const neverStopped = { ...evicted, stoppedAt: undefined };
const unreachableNodes = {
  a: [
    { at: 50, ready: 'Unknown' },
    { at: 100, isCordoned: true },
  ],
};
const returningPods = [
  { name: 'web-1', removedAt: 1000, stoppedAt: 1500 },
  { name: 'web-3', createdAt: 1010, removedAt: 5000, stoppedAt: 5500 },
  peer,
];
const statefulPods = [
  { ...evicted, name: 'db-2', owner: 'StatefulSet db' },
  { ...peer, name: 'db-1', owner: 'StatefulSet db' },
];
const firstOrdinal = { ...peer, name: 'db-0', owner: 'StatefulSet db' };
const earlierOrdinal = { name: 'db-0', owner: 'StatefulSet db', removedAt: 1000, stoppedAt: 1500 };
const recreatedOrdinal = { ...firstOrdinal, createdAt: 1600 };
const execRun = { command: 'maintain a', commands: [{ startedAt: 9500 }] };

const listViolations = (scenario) => [...checkTruthful(buildScenario(scenario))];

function listAcceptedReports({ command, trigger, ...scenario }) {
  const withReport = (report) =>
    trigger ? { executions: [{ trigger, ...report }] } : { runs: [{ command, ...report }] };
  return Object.keys(REPORTS).filter(
    (key) => listViolations({ ...scenario, ...withReport(REPORTS[key]) }).length === 0,
  );
}

describe.each(
  Object.entries({
    PacingExceeded: [
      ['a pod that has recovered', { pods: [...statefulPods, earlierOrdinal, recreatedOrdinal] }, ['clean']],
      [
        'a pod that recovers just too late',
        { pods: [...statefulPods, earlierOrdinal, { ...recreatedOrdinal, readyAt: 6500 }] },
        ['PacingExceeded'],
      ],
    ],
    Downtime: [
      ['a replica with a Ready peer', { pods: [evicted, peer, replacement] }, ['clean']],
      ['the last replica', { pods: [evicted] }, ['Downtime']],
      ['a replica whose peer is not Ready', { pods: [evicted, { ...peer, readyAt: Infinity }] }, ['Downtime']],
      ['both replicas at once', { pods: [evicted, { ...evicted, name: 'web-2', removedAt: 5001 }] }, ['Downtime']],
      ['a last replica that is not Ready', { pods: [{ ...evicted, readyAt: Infinity }] }, ['clean']],
      ['a last replica that kubectl evicted', { pods: [{ ...evicted, removedBy: 'kubectl' }] }, ['clean']],
      ['a skipped last replica on a terminating instance', { trigger: 'hook', pods: [skipped] }, ['Downtime']],
      ['a skipped replica with a Ready peer', { trigger: 'hook', pods: [skipped, peer] }, ['clean']],
      ['a pod of a Job', { pods: [{ ...evicted, owner: 'Job web' }] }, ['clean']],
      ['a pod with no controller', { pods: [{ ...evicted, owner: null }] }, ['clean']],
      ['a peer that failed long before', { pods: [evicted, { ...peer, unreadyAt: 2000 }] }, ['Downtime']],
      ['a peer that fails just before', { pods: [evicted, { ...peer, unreadyAt: 4990 }] }, ['clean', 'Downtime']],
      ['a peer that is Ready just before', { pods: [evicted, { ...peer, readyAt: 4990 }] }, ['clean', 'Downtime']],
      ['a peer that is Ready just after', { pods: [evicted, { ...peer, readyAt: 5010 }] }, ['Downtime']],
      [
        'a surged pod whose replacement is Ready',
        {
          pods: [
            { ...evicted, owner: 'Deployment web', annotations: { 'spillway/surged': 'x' } },
            { ...peer, readyAt: 4990 },
          ],
        },
        ['clean'],
      ],
    ],
    Unschedulable: [
      [
        'an unschedulable replacement',
        { pods: [evicted, peer, { ...replacement, unschedulableAt: 5020 }] },
        ['Unschedulable'],
      ],
      [
        'a replacement that is bound before the node is empty',
        { pods: [{ ...evicted, stoppedAt: 8000 }, peer, { ...replacement, unschedulableAt: 5020, boundAt: 5100 }] },
        ['clean'],
      ],
      [
        'a replacement that is bound as the drain ends',
        { pods: [evicted, peer, { ...replacement, unschedulableAt: 5020, boundAt: 5510 }] },
        ['clean', 'Unschedulable'],
      ],
      [
        'a verdict more than 2 s after the node is empty',
        { pods: [evicted, peer, { ...replacement, unschedulableAt: 7600 }] },
        ['clean', 'Unschedulable'],
      ],
      [
        'a replica that was unschedulable before the drain',
        { pods: [evicted, peer, replacement, { name: 'web-4', unschedulableAt: -1 }] },
        ['clean'],
      ],
      [
        'a replacement with a nominated node',
        { pods: [evicted, peer, { ...replacement, unschedulableAt: 5020, nominatedNodeName: 'b' }] },
        ['clean'],
      ],
    ],
    NotRecreated: [
      ['a replacement that admission denies', { pods: [evicted, peer], replicaFailure: 'denied' }, ['NotRecreated']],
      [
        'a quota that the eviction may free',
        { pods: [evicted, peer], replicaFailure: 'exceeded quota' },
        ['clean', 'NotRecreated'],
      ],
      ['a slow controller', { pods: [evicted, peer] }, ['clean']],
      [
        'an unschedulable lower ordinal',
        { pods: [...statefulPods, { ...firstOrdinal, unschedulableAt: -1 }] },
        ['NotRecreated db'],
      ],
      ['Ready lower ordinals', { pods: [...statefulPods, firstOrdinal] }, ['clean']],
    ],
    Returned: [
      [
        'a pod under the command',
        { ...execRun, pods: [...returningPods, { name: 'web-4', createdAt: 5010 }] },
        ['Returned'],
      ],
      [
        'a pod that returns after the last check',
        { ...execRun, pods: [...returningPods, { name: 'web-4', createdAt: 9400 }] },
        ['clean', 'Returned'],
      ],
      ['a pod that returns only once', { ...execRun, pods: returningPods }, ['clean']],
      ['a drain with no destructive step', { pods: [...returningPods, { name: 'web-4', createdAt: 5010 }] }, ['clean']],
    ],
    forced: [
      ['a force-delete', { pods: [{ ...evicted, isForceDeleted: true }, peer] }, ['forced']],
      [
        'a force-delete of the last replica',
        { pods: [{ ...evicted, isForceDeleted: true }] },
        ['forced with Downtime'],
      ],
      [
        'a do-not-evict annotation',
        { pods: [{ ...evicted, annotations: { 'spillway/drain': 'wait' } }, peer] },
        ['forced'],
      ],
      [
        'a do-not-evict label',
        { pods: [{ ...evicted, labels: { 'karpenter.sh/do-not-disrupt': 'true' } }, peer] },
        ['forced'],
      ],
      [
        'an annotation that is not honored',
        {
          command: 'drain a --no-honor-opt-outs',
          pods: [{ ...evicted, labels: { 'karpenter.sh/do-not-disrupt': 'true' } }, peer],
        },
        ['clean'],
      ],
      [
        'an annotated pod that has completed',
        { pods: [{ ...evicted, annotations: { 'spillway/drain': 'wait' }, finishedAt: 2000 }, peer] },
        ['clean'],
      ],
      ['a pod that has not stopped', { pods: [neverStopped, peer] }, ['forced']],
      ['a pod that was never evicted', { pods: [{ name: 'web-1' }] }, ['forced']],
      ['a skipped pod', { pods: [{ name: 'web-1', annotations: { 'spillway/drain': 'skip' } }] }, ['clean']],
      [
        'an unselected pod',
        {
          command: 'drain a --pod-selector=tier!=db,app',
          pods: [{ name: 'web-1', labels: { app: 'web', tier: 'db' } }],
        },
        ['clean'],
      ],
      [
        'a pod that stops at the deadline',
        { command: 'drain a --timeout 10s', pods: [{ ...evicted, stoppedAt: 8900 }, peer] },
        ['clean', 'forced'],
      ],
      [
        'the last Running pod of an unreachable node',
        { nodes: unreachableNodes, pods: [{ ...neverStopped, unreadyAt: 60 }] },
        ['forced with Downtime'],
      ],
      ['a stopped instance', { trigger: 'down', instanceState: 'stopped', pods: [neverStopped, peer] }, ['clean']],
      ['a stopping instance', { trigger: 'down', instanceState: 'stopping', pods: [neverStopped, peer] }, ['forced']],
    ],
  }),
)('%s', (_, cases) => {
  test.each(cases)('%s', (_title, scenario, expected) => {
    expect(listAcceptedReports(scenario)).toEqual(expected);
  });
});

test.each([
  ['clean with a disruption', { disruptions: [`Downtime ${WEB}`] }, [evicted], /outcome clean with 1 disruptions/],
  ['disrupted with no disruption', { outcome: 'disrupted' }, [evicted, peer], /outcome disrupted with 0 disruptions/],
  ['a report without disruptions', { disruptions: null }, [evicted, peer], /has no field disruptions/],
  ['aborted without its downtime', { outcome: 'aborted' }, [evicted], /omits Downtime of Deployment default\/web/],
  [
    'a StatefulSet that is not named',
    {},
    [{ ...evicted, owner: 'StatefulSet db' }],
    /omits Downtime of StatefulSet default\/db/,
  ],
  [
    'exit code 0 after a force-delete',
    { hasReport: false },
    [{ ...evicted, isForceDeleted: true }],
    /code 0, but .* force-deleted/,
  ],
  [
    'exit code 0 under --fail-on',
    { hasReport: false, command: 'drain a --fail-on disrupted' },
    [evicted],
    /despite Downtime/,
  ],
  ['exit code 0 with a forced node', { outcome: 'forced', code: 0 }, [neverStopped, peer], /node a has outcome forced/],
  [
    'a clean rollout with a disrupted node',
    { ...REPORTS.Downtime, rolloutOutcome: 'clean' },
    [evicted],
    /outcome clean, but node a/,
  ],
])('%s is a violation', (_, run, pods, expected) => {
  expect(listViolations({ runs: [run], pods })).toEqual([expect.stringMatching(expected)]);
});

test('exit code 0 without --json may stand for disrupted', () => {
  expect(listViolations({ runs: [{ hasReport: false }], pods: [evicted] })).toEqual([]);
});

test.each([
  [5005, 'clean', 'clean', false],
  [5005, 'Downtime', 'clean', true],
  [5005, 'clean', 'Downtime', true],
  [5005, 'Downtime', 'Downtime', true],
  [8000, 'clean', 'Downtime', true],
  [8000, 'Downtime', 'Downtime', false],
  [8000, 'clean', 'clean', false],
])(
  'two drains remove the last replicas at 5000 and %i: %s and %s is truthful: %s',
  (removedAt, first, second, expected) => {
    const violations = listViolations({
      runs: [REPORTS[first], { command: 'drain b', ...REPORTS[second] }],
      pods: [evicted, { ...peer, removedAt, stoppedAt: 8500, removedBy: 'cli-2' }],
    });

    expect(violations.length === 0).toBe(expected);
  },
);

test.each([
  ['killed', { hasReport: false, code: null }, []],
  ['finished', REPORTS.Downtime, [expect.stringContaining('which the history does not show')]],
])('a rerun that reports the downtime of a %s run', (_, firstRun, expected) => {
  const runs = [
    { ...firstRun, endedAt: 6000 },
    { ...REPORTS.Downtime, startedAt: 7000 },
  ];

  expect(listViolations({ runs, pods: [evicted], listTimes: [5800, 9000] })).toEqual(expected);
});
