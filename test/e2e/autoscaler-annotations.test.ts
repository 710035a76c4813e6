// The pod annotations of Karpenter and the Cluster Autoscaler.
import { beforeEach, expect, test } from 'vitest';
import { buildBarePod, buildDaemonSet, buildDeployment, buildJob } from '../testenv/kubernetes/manifests.ts';
import { getAppLabels, getBlockerReasons, useTestEnvironment } from './environment-fixture.ts';
import { usePlanFixture } from './plan-fixture.ts';

const env = useTestEnvironment();
const { planAndDrain } = usePlanFixture(env);
const DO_NOT_DISRUPT = 'karpenter.sh/do-not-disrupt';
const AUTOSCALER = 'cluster-autoscaler.kubernetes.io';
const SAFE_TO_EVICT = `${AUTOSCALER}/safe-to-evict`;

const annotate = (key, value, options?) => ({ annotations: { [key]: value }, ...options });
const buildServer = (name, options) => ({ manifest: buildDeployment(name, options), on: { a: 1, b: 1 } });
const listRemainingApps = async () => getAppLabels(await env.cluster.listPods({ node: 'a' }));

beforeEach(() => env.addNodes('a', 'b'));

test('each annotation holds the pods that it applies to, and no others', async () => {
  await env.cluster.placeWorkloads(
    [
      buildServer('held-true', annotate(DO_NOT_DISRUPT, 'true')),
      buildServer('held-pending', annotate(DO_NOT_DISRUPT, 'true', { imagePullError: true })),
      buildServer('held-duration', annotate(DO_NOT_DISRUPT, '1h30m')),
      buildServer('held-legacy', annotate('karpenter.sh/do-not-evict', 'true')),
      buildServer('held-on-completion', annotate(SAFE_TO_EVICT, 'on-completion')),
      { manifest: buildJob('held-job', annotate(SAFE_TO_EVICT, 'false')), on: { a: 1 } },
      buildServer('server', annotate(SAFE_TO_EVICT, 'false')),
      buildServer('expired', annotate(DO_NOT_DISRUPT, '1ms')),
      buildServer('invalid', annotate(DO_NOT_DISRUPT, '1d')),
      buildServer('disabled', annotate(DO_NOT_DISRUPT, 'false')),
    ],
    [],
  );

  const { node } = await planAndDrain({ flags: ['--timeout', '6s'] });

  expect(node.outcome).toBe('aborted');
  expect(node.blockers.map((blocker) => `${blocker.class} ${blocker.reason}`).sort()).toEqual([
    '1 DoNotDisruptPeriod',
    '1 JobRunning',
    ...Array(4).fill('1 OptedOut'),
  ]);
  expect(await listRemainingApps()).toEqual(
    ['duration', 'job', 'legacy', 'on-completion', 'pending', 'true'].map((name) => `held-${name}`),
  );
});

test('a single server with safe-to-evict: "false" is surged as usual', async () => {
  const manifest = buildDeployment('web', annotate(SAFE_TO_EVICT, 'false'));
  await env.cluster.placeWorkloads([{ manifest, on: { a: 1 } }]);

  const { node, minReady } = await planAndDrain({ flags: ['--timeout', '30s'] });

  expect([node.outcome, minReady.web]).toEqual(['clean', 1]);
});

test('a do-not-disrupt duration ends that long after the start of the pod, in the plan and in the drain', async () => {
  await env.cluster.placeWorkloads([buildServer('web', annotate(DO_NOT_DISRUPT, '1h0.2m'))]);
  const [{ metadata }] = await env.cluster.listPods({ node: 'a' });
  const startTime = Math.floor(Date.now() / 1000) * 1000 - 3_600_000;
  await env.cluster.api.patch(`/api/v1/namespaces/default/pods/${metadata.name}/status`, {
    status: { startTime: new Date(startTime).toISOString() },
  });
  const endsAt = startTime + 3_612_000;

  const { node, plan, evictions, stderr } = await planAndDrain({ flags: ['--timeout', '60s'] });

  expect([node.outcome, getBlockerReasons(plan)]).toEqual(['clean', []]);
  expect(plan.steps).toMatchObject([{ action: 'evict', after: expect.toSatisfy((after) => after > 0 && after <= 12) }]);
  expect(evictions[0].at).toBeGreaterThanOrEqual(endsAt);
  expect(stderr).toContain(`until ${new Date(endsAt).toISOString().slice(11, 19)} UTC`);
});

test('a do-not-disrupt duration that outlasts a forcing deadline is overridden', async () => {
  await env.cluster.placeWorkloads([buildServer('web', annotate(DO_NOT_DISRUPT, '1h'))]);

  const { node } = await planAndDrain({ flags: ['--timeout', '6s', '--on-deadline', 'force'], compareWithPlan: false });

  expect(node).toMatchObject({ outcome: 'forced', forced: [{ reason: 'DoNotDisruptPeriod' }] });
});

test.for([
  [[], ['custom', 'default', 'disabled']],
  [['--evict-daemon-sets'], ['disabled']],
  [['--no-honor-opt-outs'], ['default', 'disabled', 'enabled']],
])('with the flags %j, enable-ds-eviction and daemonset-pod keep the pods %j', async ([flags, expectedApps]) => {
  await env.cluster.placeWorkloads(
    [buildServer('custom', annotate(`${AUTOSCALER}/daemonset-pod`, 'true'))],
    [
      buildDaemonSet('default'),
      buildDaemonSet('enabled', annotate(`${AUTOSCALER}/enable-ds-eviction`, 'true')),
      buildDaemonSet('disabled', annotate(`${AUTOSCALER}/enable-ds-eviction`, 'false')),
    ],
  );

  const { node, timeline } = await planAndDrain({ flags });

  const keptPods = timeline.pods.filter((pod) => pod.node === 'a' && pod.isPreexisting && !pod.deletionStartedAt);
  expect([node.outcome, keptPods.map(({ app }) => app).sort()]).toEqual(['clean', expectedApps]);
});

test('safe-to-evict: "true" consents to the eviction of a pod with no owner', async () => {
  await env.cluster.placeWorkloads([{ manifest: buildBarePod('bare', annotate(SAFE_TO_EVICT, 'true')), on: { a: 1 } }]);

  const { node } = await planAndDrain();

  expect(node).toMatchObject({ outcome: 'clean', lost: [{ reason: 'NoOwner' }] });
});
