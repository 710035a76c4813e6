// PodDisruptionBudgets, and the other responses with which the API server can deny an eviction.
import { beforeEach, expect, test } from 'vitest';
import { getForceDeleteSchedule } from '../testenv/invariants.ts';
import { buildBarePod, buildDeployment, buildPdb, buildStatefulSet } from '../testenv/kubernetes/manifests.ts';
import { waitUntil } from '../testenv/processes.ts';
import { getBlockerReasons, useTestEnvironment } from './environment-fixture.ts';
import { interruptOnEvent } from './interrupt-fixture.ts';
import { usePlanFixture } from './plan-fixture.ts';

const env = useTestEnvironment();
const { planAndDrain, runPlan, waitForEvent } = usePlanFixture(env);
const PDBS_PATH = '/apis/policy/v1/namespaces/default/poddisruptionbudgets';
const isEviction = ({ path }) => path.endsWith('/eviction');
const buildMemoryRequestSpec = (memory) => ({
  containers: [{ name: 'main', image: 'simulated', resources: { requests: { memory } } }],
});

beforeEach(() => env.addNodes('a', 'b'));

test('a PDB blocks the eviction of crash-looping pods until unhealthyPodEvictionPolicy is AlwaysAllow', async () => {
  await env.cluster.placeWorkloads(
    [{ manifest: buildDeployment('crashing', { crash: true }), on: { a: 1, b: 1 } }],
    [buildPdb('crashing', { minAvailable: 1 })],
  );

  const { node, code } = await planAndDrain(interruptOnEvent(env, 'UnhealthyPodProtected'));

  expect(code).toBe(1);
  expect(node.blockers).toMatchObject([
    { reason: 'UnhealthyPodProtected', pace: 'stuck', cause: expect.stringContaining('CrashLoopBackOff') },
  ]);
  expect(node.blockers[0].remedy).toContain('unhealthyPodEvictionPolicy');

  await env.cluster.apply([buildPdb('crashing', { minAvailable: 1, unhealthyPodEvictionPolicy: 'AlwaysAllow' })]);
  expect((await planAndDrain()).node.outcome).toBe('clean');
});

test("the scheduler's message for a Pending replacement appears in the report, on stderr and in one Event per object", async () => {
  await env.cluster.placeWorkloads(
    [{ manifest: buildDeployment('api', { podSpec: buildMemoryRequestSpec('200Gi') }), on: { a: 1, b: 1 } }],
    [buildPdb('api', { minAvailable: 2 })],
  );

  const { node, stderr, plan: nodePlan } = await planAndDrain(interruptOnEvent(env, 'ReplacementPending'));

  const [blocker] = node.blockers;
  expect(blocker).toMatchObject({
    reason: 'ReplacementPending',
    pace: 'stalled',
    message: 'blocked by PDB default/api (disruptionsAllowed 0, currentHealthy 2, desiredHealthy 2)',
  });
  expect(blocker.cause).toMatch(/^replacement api-\S+ is Pending: 0\/2 nodes are available: .*1 Insufficient memory/);
  expect(nodePlan.blockers[0].cause).toContain('with insufficient memory');
  expect(stderr).toContain(blocker.cause);
  const events = (await env.cluster.listEvents()).filter(({ reason }) => reason === 'ReplacementPending');
  expect(events.map(({ involvedObject }) => involvedObject.kind).sort()).toEqual(['Node', 'Pod']);
  for (const { message } of events)
    expect(message).toContain(
      `${blocker.message}; cause: ${blocker.cause}; fix: ${blocker.remedy}; ${blocker.outlook}`,
    );
  await waitUntil(
    'the replacement pod to be deleted',
    async () => (await env.cluster.listPods({ app: 'api' })).length === 2,
  );
});

test('a pod that matches two PDBs is reported with both, and is evicted once one is deleted', async () => {
  await env.cluster.placeWorkloads(
    [{ manifest: buildDeployment('web'), on: { a: 1, b: 2 } }],
    [buildPdb('one', { app: 'web', maxUnavailable: 1 }), buildPdb('two', { app: 'web', maxUnavailable: 1 })],
  );

  const { node, plan: nodePlan } = await planAndDrain({
    async duringDrain() {
      expect((await waitForEvent('MultipleBudgets')).message).toContain('selected by PDBs default/one and default/two');
      await env.cluster.api.delete(`${PDBS_PATH}/two`);
    },
  });

  expect(getBlockerReasons(nodePlan)).toEqual(['MultipleBudgets']);
  expect(node.outcome).toBe('clean');
});

test.each([429, 500])(
  'a webhook denial with status %i is quoted, and the drain finishes when the operator deletes the pod',
  async (code) => {
    // Such operators keep disruptionsAllowed at 0, and react to the denied eviction.
    await env.cluster.placeWorkloads(
      [{ manifest: buildStatefulSet('kafka'), on: { a: 1 } }],
      [buildPdb('kafka', { maxUnavailable: 0 })],
    );
    const webhook = await env.cluster.addValidatingWebhook({
      review: () => ({ code, message: 'the operator will \u001b[31mroll this pod\n' }),
    });

    const { node, stderr } = await planAndDrain({
      async duringDrain() {
        const { message } = await waitForEvent('WebhookDenied');
        expect(message).toContain(
          `eviction denied by webhook ${webhook.name}; cause: it returned: the operator will [31mroll this pod;`,
        );
        await env.cluster.api.delete('/api/v1/namespaces/default/pods/kafka-0');
      },
    });

    expect(node.outcome).toBe('clean');
    expect(stderr).not.toContain('\u001b');
    expect((await env.cluster.listEvents()).filter(({ reason }) => reason.startsWith('Budget'))).toEqual([]);
  },
);

test('a webhook that cannot be called is reported as WebhookUnavailable', async () => {
  await env.cluster.placeWorkloads([{ manifest: buildDeployment('web'), on: { a: 1, b: 1 } }]);
  const webhook = await env.cluster.addValidatingWebhook({ review: () => {} });
  const path = `/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/${webhook.name}`;
  const { webhooks } = await env.cluster.api.get(path);
  webhooks[0].clientConfig.caBundle = undefined;
  await env.cluster.api.patch(path, { webhooks });
  const [{ metadata }] = await env.cluster.listPods({ node: 'a' });
  const eviction = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name: metadata.name } };
  await waitUntil('the API server to load the webhook configuration', () =>
    env.cluster.api.post(`/api/v1/namespaces/default/pods/${metadata.name}/eviction?dryRun=All`, eviction).then(
      () => false,
      ({ status }) => status === 500,
    ),
  );

  const { node } = await planAndDrain({ ...interruptOnEvent(env, 'WebhookUnavailable'), compareWithPlan: false });

  expect(node.blockers).toMatchObject([{ reason: 'WebhookUnavailable', object: `webhook ${webhook.name}` }]);
});

test('a plain-text 429 is retried after Retry-After, and is not attributed to a PDB', async () => {
  await env.cluster.placeWorkloads(
    [{ manifest: buildDeployment('web'), on: { a: 1, b: 2 } }],
    [buildPdb('web', { maxUnavailable: 1 })],
  );
  const evictionTimes = [];
  env.interceptKubernetes((request) => {
    if (isEviction(request) && evictionTimes.push(Date.now()) === 1)
      return { status: 429, headers: { 'retry-after': '3' }, body: 'Too many requests, please try again later.' };
  });

  const { node, stderr } = await planAndDrain();

  expect(node.outcome).toBe('clean');
  expect(evictionTimes).toHaveLength(2);
  expect(evictionTimes[1] - evictionTimes[0], 'the delay that Retry-After specifies').toBeGreaterThanOrEqual(3000);
  expect(stderr).toContain('throttled by the API server');
  expect(stderr).not.toContain('PDB');
});

test('a missing pods/eviction permission is reported, and the drain does not succeed', async () => {
  await env.cluster.placeWorkloads([{ manifest: buildDeployment('web'), on: { a: 1, b: 1 } }]);
  const path = '/apis/rbac.authorization.k8s.io/v1/clusterroles/spillway';
  const { rules } = await env.cluster.api.get(path);
  const revokeEvictionPermission = async () => {
    await env.cluster.api.patch(path, { rules: rules.filter(({ resources }) => resources[0] !== 'pods/eviction') });
    const canIArgs = ['auth', 'can-i', 'create', 'pods', '--subresource=eviction', '--as=x', '--as-group=spillway'];
    await waitUntil('the permission to be revoked', async () => (await env.cluster.runKubectl(canIArgs)).code === 1);
  };
  try {
    // The permission is revoked after the drain's access review.
    env.interceptKubernetes((request) => (isEviction(request) ? revokeEvictionPermission() : undefined));
    const revokedDuringDrain = await planAndDrain({ ...interruptOnEvent(env, 'Forbidden'), compareWithPlan: false });
    const revokedBeforeDrain = await planAndDrain({ compareWithPlan: false });

    expect([
      revokedDuringDrain.code,
      revokedDuringDrain.node.outcome,
      revokedDuringDrain.node.blockers[0].message,
    ]).toEqual([1, 'aborted', 'missing the permission to create pods/eviction in default']);
    expect([revokedBeforeDrain.code, revokedBeforeDrain.writes]).toEqual([1, []]);
    expect(revokedBeforeDrain.stderr).toContain('missing the permission to create pods/eviction in default');
  } finally {
    await env.cluster.api.patch(path, { rules });
  }
});

test('a PDB whose status is SyncFailed is reported as BudgetSyncFailed', async () => {
  const [owner] = await env.cluster.apply([
    { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'owner', namespace: 'default' } },
  ]);
  const ownerReferences = [
    { apiVersion: 'v1', kind: 'ConfigMap', name: 'owner', uid: owner.metadata.uid, controller: true },
  ];
  await env.cluster.placeWorkloads(
    [{ manifest: buildBarePod('unscalable', { ownerReferences }), on: { a: 1 } }],
    [buildPdb('unscalable', { maxUnavailable: 1 })],
  );

  const { node } = await planAndDrain(interruptOnEvent(env, 'BudgetSyncFailed'));

  expect(node.blockers).toMatchObject([{ reason: 'BudgetSyncFailed', pace: 'stuck' }]);
});

test('the blocker names the crash-looping pod that keeps disruptionsAllowed at 0', async () => {
  await env.cluster.placeWorkloads(
    [
      { manifest: buildStatefulSet('db', { labels: { tier: 'data' } }), on: { a: 1 } },
      { manifest: buildStatefulSet('twin', { labels: { tier: 'data' }, crash: true }), on: { b: 1 } },
    ],
    [buildPdb('data', { selector: { matchLabels: { tier: 'data' } }, maxUnavailable: 1 })],
  );

  const { node } = await planAndDrain(interruptOnEvent(env, 'ReplacementFailing'));

  expect(node.blockers).toMatchObject([
    { reason: 'ReplacementFailing', pod: 'default/db-0', cause: 'twin-0 is not Ready: CrashLoopBackOff' },
  ]);
});

test('--on-deadline force deletes the pods of a PDB with their own grace periods, and exits with 3', async () => {
  await env.cluster.placeWorkloads(
    [{ manifest: buildStatefulSet('db', { gracePeriodSeconds: 4, startMs: 60_000 }), on: { a: 3 } }],
    [buildPdb('db', { maxUnavailable: 0 })],
  );

  const { code, node, forcedDeletes } = await planAndDrain({
    flags: ['--timeout', '12s', '--on-deadline', 'force'],
    compareWithPlan: false,
    forceDeleteTime: getForceDeleteSchedule(Date.now(), 12_000, 2),
  });

  expect([code, node.outcome, node.forced.length]).toEqual([3, 'forced', 3]);
  expect(forcedDeletes.map(({ gracePeriodSeconds }) => gracePeriodSeconds)).toEqual([undefined, undefined, undefined]);
  expect(
    (await env.cluster.listEvents()).filter(
      ({ reason, involvedObject }) => reason === 'Forced' && involvedObject.kind === 'Pod',
    ),
  ).toHaveLength(3);
});

test('plan serializes two evictions under a PDB with maxUnavailable 1', async () => {
  await env.cluster.placeWorkloads(
    [{ manifest: buildStatefulSet('db'), on: { a: 2, b: 1 } }],
    [buildPdb('db', { maxUnavailable: 1 })],
  );

  const { plan: nodePlan } = await planAndDrain();

  const [firstStep, secondStep] = nodePlan.steps;
  expect([firstStep.action, firstStep.after, secondStep.action]).toEqual(['evict', 0, 'evict']);
  expect(secondStep.after).toBeGreaterThan(0);
});

test('plan accepts a selector, a group or the whole cluster, and matches drain --dry-run', async () => {
  await Promise.all(
    ['c', 'd'].map((name) =>
      env.cluster.addNode(name, { labels: { 'alpha.eksctl.io/nodegroup-name': 'old', tier: 'old' } }),
    ),
  );
  await env.cluster.placeWorkloads(
    [
      { manifest: buildDeployment('web'), on: { c: 1, d: 1 } },
      { manifest: buildStatefulSet('db'), on: { a: 1 } },
    ],
    [buildPdb('db', { minAvailable: 1 })],
  );
  const summarizePlan = ({ code, report }) => [
    code,
    ...report.nodes.map(({ name, outcome, steps }) => `${name} ${outcome} ${steps.map(({ action }) => action)}`),
  ];

  const expectedSummary = [0, 'c clean surge,evict', 'd clean evict'];
  expect(summarizePlan(await runPlan('-l', 'tier=old', '--json'))).toEqual(expectedSummary);
  expect(summarizePlan(await runPlan('--group', 'old', '--json'))).toEqual(expectedSummary);
  expect(summarizePlan(await env.runCli(['drain', '--dry-run', '-l', 'tier=old', '--json']))).toEqual(expectedSummary);
  expect(summarizePlan(await runPlan('--json'))).toEqual([
    3,
    'a blocked blocked',
    'b clean ',
    'c clean evict',
    'd clean evict',
  ]);
  expect((await runPlan('a')).stdout).toMatch(
    /^a {2}blocked: 1 blocked\n.*default\/db-0 {2}blocked by PDB default\/db .*fix: scale to 2 replicas.*waiting cannot help/s,
  );
  expect(await env.cluster.listSpillwayMetadata()).toEqual([]);
});
