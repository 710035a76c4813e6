import { describe, expect, test } from 'vitest';
import { checkExclusive } from './exclusivity.ts';
import { buildScenario, getInstanceId } from './scenario-builder.ts';

const InstanceId = getInstanceId('a');
const lifecycleActions = [
  { hook: 'spillway-drain', transition: 'autoscaling:EC2_INSTANCE_TERMINATING', instanceId: InstanceId, startedAt: 0 },
];
const buildCalls = (action, input, at = 9500) => [{ action, input, at }];

/** Each returns a scenario in which the step starts at time 9500, and its drain has `result`. */
const STEPS = {
  reboot: (result?) => ({
    runs: [{ command: 'restart a', ...result }],
    calls: buildCalls('RebootInstances', { InstanceId: [InstanceId] }),
  }),
  termination: (result?) => ({
    runs: [{ command: 'replace a', ...result }],
    calls: buildCalls('TerminateInstanceInAutoScalingGroup', { InstanceId }),
  }),
  'scale to zero': (result?) => ({
    runs: [{ command: 'retire a', ...result }],
    calls: buildCalls('UpdateAutoScalingGroup', { AutoScalingGroupName: 'workers', DesiredCapacity: '0' }),
  }),
  command: (result?) => ({
    runs: [{ command: 'maintain a', ...result }],
    commands: [{ startedAt: 9500, lastAliveAt: 15_000 }],
  }),
  'lifecycle action completion': (result?) => ({
    executions: [{ trigger: 'hook', ...result }],
    lifecycleActions,
    calls: buildCalls('CompleteLifecycleAction', { InstanceId, LifecycleHookName: 'spillway-drain' }),
  }),
};

const running = { name: 'web-1' };
const evicted = { ...running, removedAt: 1000, stoppedAt: 1500 };
const returned = { name: 'web-2', createdAt: 1010 };
const cordon = { at: 100, isCordoned: true, by: 'cli-1' };
const buildUncordon = (at, by = 'cli-1') => ({ at, isCordoned: false, by });

function expectViolations(scenario, patterns) {
  expect([...checkExclusive(buildScenario(scenario))]).toEqual(
    patterns.map((pattern) => expect.stringMatching(pattern)),
  );
}

describe.each(Object.entries(STEPS))('a %s', (_, buildStep) => {
  test.each([
    ['on an empty node', { pods: [evicted] }, []],
    ['under a running pod', { pods: [running] }, [/under pod default\/web-1/]],
    ['under a pod that is stopping', { pods: [{ ...evicted, stoppedAt: 9600 }] }, [/under pod default\/web-1/]],
    ['under a pod that returned once', { pods: [evicted, returned] }, [/under pod default\/web-2/]],
    [
      'under a pod that returned twice',
      { pods: [evicted, { ...returned, removedAt: 3000, stoppedAt: 3500 }, { name: 'web-3', createdAt: 3010 }] },
      [],
    ],
    ['under a pod that was bound after the last check', { pods: [{ ...running, createdAt: 9400 }] }, []],
    ['long after the last check', { pods: [{ ...running, createdAt: 3000 }], listTimes: [2000] }, [/under pod/]],
    ['under a DaemonSet pod', { pods: [{ ...running, owner: 'DaemonSet logs' }] }, []],
    ['under a skipped pod', { pods: [{ ...running, annotations: { 'cluster.x-k8s.io/drain': 'skip' } }] }, []],
    ['on a node that was uncordoned', { nodes: { a: [cordon, { at: 5000, isCordoned: false }] } }, [/not cordoned/]],
  ])('%s', (_title, scenario, patterns) => {
    expectViolations({ ...buildStep(), ...scenario }, patterns);
  });

  test('under a pod, with the outcome forced', () => {
    expectViolations({ ...buildStep({ outcome: 'forced' }), pods: [running] }, []);
  });
});

test.each([
  ['a completion at the deadline', STEPS['lifecycle action completion']({ input: { timeout: '10s' } })],
  ['a completion after release', STEPS['lifecycle action completion']({ outcome: 'released' })],
  [
    'a termination that starts the lifecycle hook',
    { lifecycleActions, calls: buildCalls('TerminateInstanceInAutoScalingGroup', { InstanceId }, 0) },
  ],
])('%s may start under a pod', (_, scenario) => {
  expectViolations({ ...scenario, pods: [running] }, []);
});

describe('an uncordon', () => {
  const aborted = { outcome: 'aborted', endedAt: 20_000 };
  const afterKill = (command) => [
    { command: 'maintain a', hasReport: false, code: null },
    { command, startedAt: 11_000, endedAt: 13_000 },
  ];
  const waitsForReboot = STEPS.command({ command: 'maintain a --wait-for-reboot', endedAt: 20_000 });

  test.each([
    ['before the new boot ID', STEPS.reboot(aborted), [buildUncordon(12_000)], [/before its reboot was over/]],
    ['after the new boot ID', STEPS.reboot(aborted), [{ at: 11_000, bootId: 'second' }, buildUncordon(12_000)], []],
    ['after a termination', STEPS.termination(aborted), [buildUncordon(12_000)], [/before its termination/]],
    ['during the command', STEPS.command(aborted), [buildUncordon(12_000)], [/before its command was over/]],
    ['after the command', STEPS.command(aborted), [buildUncordon(16_000)], []],
    ['before the reboot that the command causes', waitsForReboot, [buildUncordon(16_000)], [/before its command/]],
    ['by another user', STEPS.command(aborted), [{ at: 12_000, isCordoned: false }], []],
    ['by uncordon', { ...STEPS.command(), runs: afterKill('uncordon a') }, [buildUncordon(12_000, 'cli-2')], []],
    [
      'by --take-over',
      { ...STEPS.command(), runs: afterKill('restart a --take-over') },
      [buildUncordon(12_000, 'cli-2')],
      [],
    ],
    [
      "by a rerun, during a killed run's command",
      { ...STEPS.command(), runs: afterKill('restart a') },
      [buildUncordon(12_000, 'cli-2')],
      [/before its command was over/, /restart \(cli-2\) ran on node a while maintain \(cli-1\) owned it/],
    ],
  ])('%s', (_, scenario, updates, patterns) => {
    expectViolations({ ...scenario, nodes: { a: [cordon, ...updates] } }, patterns);
  });
});

test.each([
  ['evicts a pod', { outcome: 'aborted' }, 'cli-2', [/drain \(cli-2\) ran on node a while maintain \(cli-1\)/]],
  ['succeeds with no change', {}, 'cli-1', [/drain \(cli-2\) ran on node a while maintain \(cli-1\)/]],
  ['is refused', { outcome: 'failed' }, 'cli-1', []],
  ['takes over', { command: 'drain a --take-over' }, 'cli-2', []],
  ['starts after the first', { startedAt: 11_000, endedAt: 12_000 }, 'cli-1', []],
])('a second run that %s', (_, secondRun, removedBy, patterns) => {
  expectViolations(
    {
      runs: [{ command: 'maintain a' }, { startedAt: 500, endedAt: 2000, ...secondRun }],
      pods: [{ ...evicted, removedBy }],
      nodes: { a: [cordon, buildUncordon(9000)] },
    },
    patterns,
  );
});
