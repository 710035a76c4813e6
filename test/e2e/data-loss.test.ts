// Spillway deletes no data by its own choice without consent.
import { describe, expect, test } from 'vitest';
import { applyRbac } from '../testenv/environment.ts';
import {
  buildBarePod,
  buildDeployment,
  buildStatefulSet,
  buildVolume,
  requestMemory,
} from '../testenv/kubernetes/manifests.ts';
import { waitUntil } from '../testenv/processes.ts';
import { useTestEnvironment } from './environment-fixture.ts';
import {
  EXECUTORS,
  FAST_WAIT_STACK,
  getAwsCalls,
  getOutcomes,
  listCordonedNodes,
  STACK_FLAGS,
} from './manual-drain-fixture.ts';

const env = useTestEnvironment(FAST_WAIT_STACK);
const MUTATING_ACTIONS = ['TerminateInstanceInAutoScalingGroup', 'UpdateAutoScalingGroup', 'SuspendProcesses'];

async function expectNothingChanged() {
  expect(env.aws.calls.filter(({ action }) => MUTATING_ACTIONS.includes(action))).toEqual([]);
  expect(await listCordonedNodes(env)).toEqual([]);
  expect(await env.cluster.listSpillwayMetadata()).toEqual([]);
}

/** Creates a bound PersistentVolume `data` on node `a` that no pod mounts. `overrides` replaces fields of its spec. */
async function createLocalVolume(overrides = {}) {
  const [persistentVolume, claim] = buildVolume('data', { localNode: 'a' });
  await env.cluster.placeWorkloads(
    [],
    [{ ...persistentVolume, spec: { ...persistentVolume.spec, ...overrides } }, claim],
  );
}

describe('local PersistentVolumes', () => {
  describe.each(EXECUTORS)('$executor', ({ executorFlags }) => {
    test('replace and retire are refused before any change, in a dry run too', async () => {
      await env.createGroup('workers', ['a', 'b'], { reconcile: false });
      await env.addNodes('spare');
      await createLocalVolume();
      await env.cluster.placeWorkloads([{ manifest: buildStatefulSet('db', { pvcNames: ['data'] }), on: { a: 1 } }]);

      for (const [command, exitCode] of [
        ['replace a', 1],
        ['replace b a', 1],
        ['replace a --dry-run', 3],
        ['retire --group workers --no-capacity-check', 1],
        ['retire --group workers --dry-run', 3],
      ]) {
        const { code, stdout, stderr } = await env.runCli([...command.split(' '), ...executorFlags]);
        expect(code, command).toBe(exitCode);
        expect(stdout + stderr, command).toMatch(
          /PersistentVolume data \(PersistentVolumeClaim default\/data\).*--delete-local-volume-data/,
        );
      }

      await expectNothingChanged();
    });

    test('--delete-local-volume-data lets replace terminate the instance', async () => {
      await env.createGroup('workers', ['a', 'b'], { reconcile: false });
      await createLocalVolume();

      const { report } = await env.runCli(['replace', '--delete-local-volume-data', 'a', '--json', ...executorFlags]);

      expect(getOutcomes(report)).toEqual(['a clean']);
      expect(getAwsCalls(env, 'TerminateInstanceInAutoScalingGroup')).toHaveLength(1);
    });
  });

  const requireLabel = (key, value) => ({
    required: { nodeSelectorTerms: [{ matchExpressions: [{ key, operator: 'In', values: [value] }] }] },
  });
  const csiSource = { local: undefined, csi: { driver: 'csi.testenv.example', volumeHandle: 'data' } };

  test.each([
    ['a local volume', {}, 'refused'],
    ['a hostPath volume with node affinity', { local: undefined, hostPath: { path: '/data' } }, 'refused'],
    ['a CSI volume of one node', { ...csiSource, nodeAffinity: requireLabel('lvm.example/node', 'a') }, 'refused'],
    [
      'a CSI volume with an opaque node ID',
      { ...csiSource, nodeAffinity: requireLabel('disk.example/id', '17') },
      'refused',
    ],
    [
      'a CSI volume of a rack with two nodes',
      { ...csiSource, nodeAffinity: requireLabel('csi.example/rack', 'r1') },
      'clean',
    ],
    [
      'a CSI volume with a zone and an opaque node ID',
      {
        ...csiSource,
        nodeAffinity: {
          required: {
            nodeSelectorTerms: [
              {
                matchExpressions: [
                  { key: 'csi.example/zone', operator: 'In', values: ['z1'] },
                  { key: 'disk.example/id', operator: 'Exists' },
                ],
              },
            ],
          },
        },
      },
      'refused',
    ],
    ['a CSI volume of one zone', { ...csiSource, nodeAffinity: requireLabel('csi.example/zone', 'z1') }, 'clean'],
    ['a local volume of another node', { nodeAffinity: requireLabel('kubernetes.io/hostname', 'b') }, 'clean'],
  ])('with %s that no pod mounts, the planned outcome of replace is $2', async (_, overrides, outcome) => {
    await env.createGroup('workers', ['a', 'b'], { reconcile: false });
    await env.cluster.runKubectl([
      'label',
      'node',
      'a',
      'lvm.example/node=a',
      'csi.example/zone=z1',
      'disk.example/id=17',
    ]);
    await env.cluster.runKubectl(['label', 'node', 'a', 'b', 'csi.example/rack=r1']);
    await createLocalVolume(overrides);

    const { report } = await env.runCli(['replace', 'a', '--dry-run', '--json']);

    expect(report.outcome).toBe(outcome);
  });

  test('a role that cannot list PersistentVolumes can drain, and cannot replace without consent', async () => {
    await env.createGroup('workers', ['a', 'b'], { reconcile: false });
    const kubeconfig = await applyRbac(env.cluster, { group: 'smaller', flags: ['--group', 'smaller'] });
    const rolePath = '/apis/rbac.authorization.k8s.io/v1/clusterroles/spillway-smaller';
    const { rules } = await env.cluster.api.get(rolePath);
    await env.cluster.api.patch(rolePath, {
      rules: rules.map((rule) => (rule.resources[0] === 'persistentvolumes' ? { ...rule, verbs: ['get'] } : rule)),
    });
    const runCommand = (...args) => env.runCli([...args, '--kubeconfig', kubeconfig]);
    const doctor = await waitUntil('doctor to warn', async () => {
      const result = await runCommand('doctor');
      return /^warn .*list persistentvolumes/m.test(result.stdout) && result;
    });

    expect(doctor.code).toBe(0);
    expect(await runCommand('replace', 'a')).toMatchObject({
      code: 1,
      stderr: expect.stringContaining('spillway rbac'),
    });
    await expectNothingChanged();
    expect(await runCommand('drain', 'a')).toMatchObject({ code: 0 });
  });
});

describe('emptyDir volumes', () => {
  const AUTOSCALER = 'cluster-autoscaler.kubernetes.io';
  const volumes = [
    { name: 'cache', emptyDir: {} },
    { name: 'spool', emptyDir: {} },
    { name: 'shm', emptyDir: { medium: 'Memory' } },
  ];

  async function createEmptyDirPod(annotations?) {
    const instanceIds = await env.createGroup('workers', ['a', 'b']);
    await env.cluster.placeWorkloads([
      { manifest: buildDeployment('web', { annotations, podSpec: { volumes } }), on: { a: 1, b: 1 } },
    ]);
    return instanceIds[0];
  }

  test('a skipped pod needs consent only for an action that terminates the instance', async () => {
    await createEmptyDirPod({ 'cluster.x-k8s.io/drain': 'skip' });

    for (const command of ['replace a', 'replace b a', 'retire --group workers --no-capacity-check'])
      expect(await env.runCli(command.split(' ')), command).toMatchObject({
        code: 1,
        stderr: expect.stringContaining('--delete-emptydir-data'),
      });

    await expectNothingChanged();
    expect(await env.runCli(['drain', 'a'])).toMatchObject({ code: 0 });
  });

  test('every manual action is refused without consent', async () => {
    await createEmptyDirPod();
    await env.addNodes('spare');

    for (const [command, exitCode] of [
      ['drain a --ignore-daemonsets', 1],
      ['plan a', 3],
      ['maintain a --exec true', 1],
      ['restart a', 1],
      ['replace a b', 1],
      ['retire --group workers', 1],
      [`drain a ${STACK_FLAGS.join(' ')}`, 1],
    ]) {
      const { code, stdout, stderr } = await env.runCli(command.split(' '));
      expect(code, command).toBe(exitCode);
      expect(stdout + stderr, command).toMatch(/emptyDir data: default\/web-.*--delete-emptydir-data/);
    }

    await expectNothingChanged();
  });

  test.each([
    ['the flag', ['--delete-emptydir-data'], {}, 0],
    ['safe-to-evict', [], { [`${AUTOSCALER}/safe-to-evict`]: 'true' }, 0],
    ['a list of every disk volume', [], { [`${AUTOSCALER}/safe-to-evict-local-volumes`]: 'cache, spool' }, 0],
    ['a list that omits a volume', [], { [`${AUTOSCALER}/safe-to-evict-local-volumes`]: 'cache' }, 1],
  ])('%s decides whether drain evicts the pod', async (_, flags, annotations, exitCode) => {
    await createEmptyDirPod(annotations);

    const { code } = await env.runCli(['drain', 'a', ...flags]);

    expect(code).toBe(exitCode);
    expect(await env.cluster.listPods({ node: 'a' })).toHaveLength(exitCode === 0 ? 0 : 1);
  });

  test('the drain of a terminating instance needs no consent', async () => {
    const instanceId = await createEmptyDirPod();

    await env.scaleIn(instanceId);

    expect((await env.waitForDrain(instanceId)).report).toMatchObject({
      outcome: 'clean',
      lost: [{ reason: 'EmptyDir' }],
    });
  });

  test('the policy key gives consent for manual actions, and a flag withdraws it', async ({ onTestFinished }) => {
    await env.deployStack({ policy: { deleteEmptydirData: true } });
    onTestFinished(() => env.deployStack());
    await createEmptyDirPod();

    expect(await env.runCli(['drain', 'a', '--delete-emptydir-data=false', ...STACK_FLAGS])).toMatchObject({
      code: 1,
    });
    expect(await env.runCli(['drain', 'a', ...STACK_FLAGS])).toMatchObject({ code: 0 });
  });
});

describe('EC2 scheduled events', () => {
  const TEN_MINUTES_MS = 600_000;
  const scheduleEvent = (instanceIds, code) =>
    env.aws.scheduleMaintenance(instanceIds, Date.now() + TEN_MINUTES_MS, { code });
  const listNotifications = () => env.aws.notifications.filter(({ subject }) => subject.includes('scheduled events'));

  const completeEvent = (instanceId) => {
    const [event] = env.aws.getInstance(instanceId).scheduledEvents;
    event.description = `[Completed] ${event.description}`;
  };
  const listScheduledDrains = () => env.aws.listExecutions().filter(({ name }) => name.includes('-scheduled-'));

  const countStateEntries = (instanceId, stateName) =>
    listScheduledDrains()
      .find(({ name }) => name.startsWith(instanceId))
      ?.states.filter((state) => state === stateName).length;
  const waitForEventPolls = (instanceIds) =>
    waitUntil('two polls of each event', () => instanceIds.every((id) => countStateEntries(id, 'RunNodeAction') >= 2));

  test('each kind of reboot drains its node in place, which is restored when EC2 reports the event complete', async () => {
    const codes = ['instance-reboot', 'system-reboot', 'system-maintenance'];
    const nodeNames = ['a', 'b', 'c'];
    const groups = codes.map((code, index) => env.createGroup(code, [nodeNames[index]], { reconcile: false }));
    const instanceIds = (await Promise.all(groups)).flat();
    await env.createGroup('workers', ['spare']);
    await env.cluster.placeWorkloads([{ manifest: buildDeployment('web'), on: { a: 1, b: 1, c: 1, spare: 1 } }]);
    const checkInvariants = await env.watchInvariants(...nodeNames);
    env.aws.waitScale = 0.005;

    for (const [index, code] of codes.entries()) await scheduleEvent([instanceIds[index]], code);
    await waitForEventPolls(instanceIds);
    expect(await listCordonedNodes(env)).toEqual(nodeNames);
    expect(await env.cluster.listPods({ node: 'spare' })).toHaveLength(4);
    instanceIds.forEach(completeEvent);
    const drains = await Promise.all(instanceIds.map((instanceId) => env.waitForDrain(instanceId, 'scheduled')));
    await env.aws.runScheduledRules();

    await checkInvariants();
    for (const { report } of drains) expect(report).toMatchObject({ trigger: 'scheduled', outcome: 'clean' });
    await expectNothingChanged();
    expect(listScheduledDrains()).toHaveLength(3);
    expect([getAwsCalls(env, 'RebootInstances'), env.aws.notifications]).toEqual([[], []]);
  });

  test('a reboot leaves pods with emptyDir data or no owner on the node, which stays cordoned until it is Ready', async () => {
    const [instanceId] = await env.createGroup('workers', ['a', 'b']);
    const podSpec = { volumes: [{ name: 'cache', emptyDir: {} }] };
    await env.cluster.placeWorkloads(
      [
        { manifest: buildDeployment('web'), on: { a: 1, b: 1 } },
        { manifest: buildStatefulSet('cache', { podSpec }), on: { a: 1 } },
      ],
      [buildBarePod('debug', { node: 'a' })],
    );
    const checkInvariants = await env.watchInvariants('a');
    env.aws.waitScale = 0.005;
    await scheduleEvent([instanceId], 'system-reboot');
    await waitForEventPolls([instanceId]);

    await env.cluster.killKubelet('a');
    completeEvent(instanceId);
    await waitUntil('two checks of the Ready condition', () => countStateEntries(instanceId, 'WaitForNodeReady') >= 2);
    expect(await listCordonedNodes(env)).toEqual(['a']);
    await env.cluster.startNode('a');
    const { report } = await env.waitForDrain(instanceId, 'scheduled');

    const { evictions } = await checkInvariants();
    expect(evictions.map(({ name }) => name.split('-')[0])).toEqual(['web']);
    expect(report.lost.map(({ pod, reason }) => `${pod} ${reason}`).sort()).toEqual([
      'default/cache-0 Downtime',
      'default/cache-0 LeftOnNode',
      'default/debug LeftOnNode',
    ]);
    expect(report.outcome).toBe('disrupted');
    await expectNothingChanged();
  });

  test('reboots drain one node of a group at a time, and notify once of the node that waits', async () => {
    const instanceIds = (await env.createGroup('workers', ['a', 'b', 'spare'])).slice(0, 2);
    const checkInvariants = await env.watchInvariants('a', 'b');
    env.aws.waitScale = 0.005;

    await scheduleEvent(instanceIds, 'system-reboot');
    await waitUntil('a cordon', async () => (await listCordonedNodes(env)).length > 0);
    await env.aws.runScheduledRules();
    await env.aws.runScheduledRules();
    expect(listScheduledDrains()).toHaveLength(1);
    const [firstId, secondId] = listScheduledDrains()[0].name.startsWith(instanceIds[0])
      ? instanceIds
      : instanceIds.toReversed();
    expect(listNotifications()).toMatchObject([{ message: expect.stringContaining(`${secondId}: system-reboot`) }]);
    completeEvent(firstId);
    await env.waitForDrain(firstId, 'scheduled');
    await env.aws.runScheduledRules();
    await waitUntil('the second cordon', async () => (await listCordonedNodes(env)).length > 0);
    completeEvent(secondId);
    await env.waitForDrain(secondId, 'scheduled');

    await checkInvariants();
    await expectNothingChanged();
    expect(listNotifications()).toHaveLength(1);
  });

  test('a reboot drains no node if it is far off, or if the pods do not fit elsewhere, which notifies once', async () => {
    const [fullId, laterId] = await env.createGroup('workers', ['a', 'b'], { node: { capacity: { memory: '3Gi' } } });
    await env.cluster.placeWorkloads([
      { manifest: buildDeployment('web', { podSpec: requestMemory('2Gi') }), on: { a: 1, b: 1 } },
    ]);
    const checkInvariants = await env.watchInvariants();

    await env.aws.scheduleMaintenance([laterId], Date.now() + 3 * 3_600_000, { code: 'instance-reboot' });
    await scheduleEvent([fullId], 'instance-reboot');
    await env.aws.runScheduledRules();

    await checkInvariants();
    await expectNothingChanged();
    expect(listScheduledDrains()).toEqual([]);
    expect(listNotifications()).toMatchObject([{ message: expect.stringContaining(`${fullId}: instance-reboot`) }]);
    expect(listNotifications()[0].message).not.toContain(laterId);
  });

  test.each(['instance-retirement', 'instance-stop'])(
    '%s replaces only an instance with no scale-in protection and no local PersistentVolume',
    async (code) => {
      const [withVolume, withProtection, replaceable] = await env.createGroup('workers', ['a', 'b', 'c']);
      await createLocalVolume();
      env.aws.getInstance(withProtection).protected = true;

      await scheduleEvent([withVolume, withProtection, replaceable], code);
      await env.waitForDrain(replaceable);
      await env.aws.runScheduledRules();

      expect([withVolume, withProtection, replaceable].map((id) => env.aws.getInstance(id).lifecycle)).toEqual([
        'InService',
        'InService',
        'Terminated',
      ]);
      expect(listNotifications()).toHaveLength(1);
      expect(listNotifications()[0].message).toMatch(new RegExp(`${withVolume}.*\\n.*local PersistentVolume data`));
      expect(listNotifications()[0].message).toMatch(new RegExp(`${withProtection}.*\\n.*protected from scale-in`));
    },
  );

  test('a rescheduled event notifies again, and a completed one leaves no tag', async () => {
    const [instanceId] = await env.createGroup('workers', ['a']);
    const instance = env.aws.getInstance(instanceId);
    instance.protected = true;
    await scheduleEvent([instanceId], 'instance-stop');

    instance.scheduledEvents[0].notBefore = new Date(Date.now() + 2 * TEN_MINUTES_MS);
    await env.aws.runScheduledRules();
    expect(listNotifications()).toHaveLength(2);
    expect(Object.keys(instance.tags)).toContain('spillway/notified');

    completeEvent(instanceId);
    await env.aws.runScheduledRules();
    expect(Object.keys(instance.tags)).not.toContain('spillway/notified');
  });
});
