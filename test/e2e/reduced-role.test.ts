// Drains under every role between that of kubectl and the full one.
import { countBy } from 'es-toolkit';
import pMap from 'p-map';
import { beforeAll, expect, onTestFinished, test } from 'vitest';
import { PERMISSION_TEXTS } from '../../functions/messages/permissions.ts';
import { applyRbac } from '../testenv/environment.ts';
import {
  buildDaemonSet,
  buildDeployment,
  buildPdb,
  buildService,
  buildStatefulSet,
  buildVolume,
  requestMemory,
} from '../testenv/kubernetes/manifests.ts';
import { waitUntil } from '../testenv/processes.ts';
import { getAppLabels, useTestEnvironment } from './environment-fixture.ts';
import { captureStderr, getOutcomes, listCordonedNodes, STACK_FLAGS } from './manual-drain-fixture.ts';
import { createRoleFlags, FULL_RULES, grantRules, KUBECTL_RULES, omitRules } from './role-fixture.ts';

const env = useTestEnvironment({ stack: { policy: { loadBalancerDelay: '1s' } } });
const REQUIRED_PERMISSIONS = ['get nodes', 'patch nodes', 'list pods', 'create pods/eviction'];
const OPTIONAL_PERMISSIONS = [...FULL_RULES.keys()].filter((permission) => !REQUIRED_PERMISSIONS.includes(permission));
let kubectlFlags;

beforeAll(async () => {
  kubectlFlags = await createRoleFlags(env, 'kubectl-drain', KUBECTL_RULES);
});

const runWithKubectlRole = (...args) => env.runCli([...args, '--json', ...kubectlFlags]);
const listDisruptions = ({ disruptions }) => disruptions.map(({ reason, workload }) => `${reason} ${workload}`).sort();
const placeDeployment = (name, on, options?, others?) =>
  env.cluster.placeWorkloads([{ manifest: buildDeployment(name, options), on }], others);

test('the manual says what is lost without each optional permission', () => {
  expect(PERMISSION_TEXTS.flatMap(({ permissions }) => permissions).sort()).toEqual(OPTIONAL_PERMISSIONS.toSorted());
});

test("plan, drain and uncordon work under kubectl's role, and warn once", async () => {
  await env.addNodes('a', 'b');
  await placeDeployment('web', { a: 1 }, { stopMs: 2500 });
  await placeDeployment('api', { a: 1, b: 1 }, {}, [buildPdb('api', { maxUnavailable: 1 }), buildDaemonSet('agent')]);

  const planned = await runWithKubectlRole('plan', 'a');
  expect([planned.code, planned.report.outcome], planned.stderr).toEqual([0, 'disrupted']);
  expect(planned.report.reducedRole.unavailableFeatures).toContain('PDB analysis');

  const checkInvariants = await env.watchInvariants('a');
  const { code, stderr, report } = await runWithKubectlRole('drain', 'a');
  const { requests } = await checkInvariants({ allowDowntime: ['web'] });
  const [node] = report.nodes;
  expect([code, listDisruptions(node)], stderr).toEqual([0, ['Downtime Deployment default/web']]);
  expect(listDisruptions(planned.report.nodes[0])).toEqual(listDisruptions(node));
  expect(node.reducedRole).toEqual({
    missingPermissions: expect.arrayContaining(['list nodes', 'watch pods', 'list replicasets in default']),
    unavailableFeatures: expect.arrayContaining(['watches', 'surge']),
    remedy: expect.stringContaining('spillway rbac'),
  });
  for (const output of [planned.stderr, stderr]) expect(output.match(/^warning: .*list nodes/gm)).toHaveLength(1);
  // Concurrent requests for one permission are all sent before the first is denied.
  const deniedPaths = requests
    .filter((request) => request.code === 403 && request.verb !== 'create')
    .map(({ path }) => path);
  expect(Object.entries(countBy(deniedPaths, String)).filter(([, count]) => count > 1)).toEqual([]);

  expect((await runWithKubectlRole('uncordon', 'a')).code).toBe(0);
  expect([await listCordonedNodes(env), await env.cluster.listSpillwayMetadata()]).toEqual([[], []]);

  const kubectl = await env.cluster.runKubectl([
    'drain',
    'b',
    '--ignore-daemonsets',
    '--pod-selector',
    'app!=api',
    ...kubectlFlags,
  ]);
  expect(kubectl.code, kubectl.stderr).toBe(0);
  expect((await env.cluster.runKubectl(['get', 'nodes', ...kubectlFlags])).stderr).toContain('Forbidden');
});

test("under kubectl's role, a PDB's refusal is explained and retried, and status shows the drain", async () => {
  await env.addNodes('a', 'b');
  await placeDeployment('api', { a: 1, b: 1 }, {}, [buildPdb('api', { minAvailable: 2 })]);
  const checkInvariants = await env.watchInvariants('a');
  const running = runWithKubectlRole('drain', 'a');
  const { waitForText } = captureStderr(running);
  await waitForText('blocked by PDB default/api');
  await waitForText('The disruption budget api needs 2 healthy pods and has 2 currently');

  const status = await runWithKubectlRole('status', 'a');
  expect(status.report, status.stderr).toMatchObject({ outcome: 'running', nodes: [{ name: 'a', left: 1 }] });

  await env.cluster.apply([buildPdb('api', { minAvailable: 1 })]);
  const { report } = await running;
  await checkInvariants();
  expect(getOutcomes(report)).toEqual(['a clean']);
});

test("under kubectl's role, an unschedulable replacement is reported", async () => {
  await env.addNodes('a', 'b');
  const { allocatable } = (await env.cluster.getNode('a')).status;
  await placeDeployment('api', { a: 1, b: 1 }, { podSpec: requestMemory(allocatable.memory) });
  const checkInvariants = await env.watchInvariants('a');
  const { report } = await runWithKubectlRole('drain', 'a');
  await checkInvariants();
  expect(listDisruptions(report.nodes[0])).toEqual(['Unschedulable Deployment default/api']);
});

test("under kubectl's role, the concurrent drains of a workload's two nodes keep a replica Ready", async () => {
  await env.addNodes('a', 'b', 'c');
  await placeDeployment('api', { a: 1, b: 1 }, { startMs: 1500 });
  const checkInvariants = await env.watchInvariants('a', 'b');
  const { code, stderr, report } = await runWithKubectlRole('drain', 'a', 'b', '--max-unavailable', '2');
  await checkInvariants();
  expect([code, getOutcomes(report)], stderr).toEqual([0, ['a clean', 'b clean']]);
  expect(stderr.match(/^warning: /gm)).toHaveLength(1);
});

test('a permission that is granted during a drain is used', async () => {
  await env.addNodes('a', 'b');
  await placeDeployment('web', { a: 1 }, {}, [buildPdb('web', { minAvailable: 1 })]);
  const flags = await createRoleFlags(env, 'late-grant', omitRules('patch pods'));
  const running = env.runCli(['drain', 'a', '--json', ...flags]);
  await captureStderr(running).waitForText(
    'cannot surge because the role lacks the permission to patch pods in default',
  );
  await grantRules(env, 'late-grant', [...omitRules('patch pods'), FULL_RULES.get('patch pods')]);
  expect(getOutcomes((await running).report)).toEqual(['a clean']);
});

test('permissions that are missing in one namespace affect only its pods', async () => {
  // With more than three namespaces, the lists are cluster-wide at first.
  const namespaces = ['team-1', 'team-2', 'team-3', 'locked'];
  const namespaced = ['list networkpolicies', 'list replicasets', 'list poddisruptionbudgets'];
  await env.addNodes('a', 'b');
  await env.cluster.apply(namespaces.map((name) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } })));
  await env.cluster.placeWorkloads(
    namespaces.map((namespace) => ({ manifest: buildDeployment(`${namespace}-web`, { namespace }), on: { a: 1 } })),
  );
  const flags = await createRoleFlags(env, 'per-namespace', omitRules(...namespaced));
  for (const namespace of namespaces.slice(0, -1))
    await grantRules(
      env,
      'per-namespace',
      namespaced.map((permission) => FULL_RULES.get(permission)),
      namespace,
    );

  const checkInvariants = await env.watchInvariants('a');
  const { report } = await env.runCli(['drain', 'a', '--json', ...flags]);
  await checkInvariants({ allowDowntime: ['locked-web'] });
  expect(report.nodes[0].disruptions).toEqual([
    {
      workload: 'Deployment locked/locked-web',
      reason: 'Downtime',
      message: expect.stringContaining(
        'the role lacks the permission to list networkpolicies in locked, list poddisruptionbudgets in locked, list replicasets in locked',
      ),
    },
  ]);
});

test('a drain finishes without any one optional permission, and names it', async () => {
  const surgeFeatures = PERMISSION_TEXTS.filter(
    ({ features }) => features.includes('surge') || features.includes('PDB analysis'),
  );
  const surgePermissions = surgeFeatures.flatMap(({ permissions }) => permissions);
  // A drain of these workloads has no use for them.
  const unusedPermissions = ['list persistentvolumes', 'list namespaces', 'list events'];
  const cases = OPTIONAL_PERMISSIONS.map((permission, index) => ({ permission, name: `n${index}` }));
  const names = cases.map(({ name }) => name);
  await env.addNodes('spare', ...names);
  await env.cluster.placeWorkloads(
    cases.flatMap(({ name, permission }) => [
      { manifest: buildDeployment(`web-${name}`, { startMs: 500, pvcNames: [name] }), on: { [name]: 1 } },
      {
        manifest: (permission.endsWith('statefulsets') ? buildStatefulSet : buildDeployment)(`api-${name}`),
        on: { [name]: 1, spare: 1 },
      },
    ]),
    [
      buildService('node-port', { type: 'NodePort' }),
      ...names.flatMap((name) => [
        buildPdb(`api-${name}`, { maxUnavailable: 1 }),
        ...buildVolume(name, { accessMode: 'ReadWriteMany', detachMs: 1000 }),
      ]),
    ],
  );
  const taints = [{ key: 'target', effect: 'NoSchedule' }];
  for (const name of names) await env.cluster.api.patch(`/api/v1/nodes/${name}`, { spec: { taints } });
  await waitUntil(
    'the volumes to attach',
    async () => (await env.cluster.api.list('/apis/storage.k8s.io/v1/volumeattachments')).length === names.length,
  );

  async function drainWithout({ permission, name }) {
    const flags = await createRoleFlags(env, `without-${name}`, omitRules(permission));
    const loadBalancerFlags = ['--leave-load-balancers', '--load-balancer-delay', '1s'];
    const { report, stderr } = await env.runCli(['drain', name, '--json', ...loadBalancerFlags, ...flags]);
    expect(report, stderr).toBeDefined();
    return report.nodes[0];
  }
  const checkInvariants = await env.watchInvariants(...names);
  const reports = await pMap(cases, drainWithout, { concurrency: 4 });
  const unsurgedCases = cases.filter(({ permission }) => surgePermissions.includes(permission));
  await checkInvariants({ allowDowntime: unsurgedCases.map(({ name }) => `web-${name}`) });

  expect(
    reports.map(({ outcome, reducedRole }, index) => [
      cases[index].permission,
      outcome,
      reducedRole?.missingPermissions.map((permission) => permission.replace(' in default', '')),
    ]),
  ).toEqual(
    cases.map(({ permission }) => [
      permission,
      surgePermissions.includes(permission) ? 'disrupted' : 'clean',
      unusedPermissions.includes(permission) ? undefined : [permission],
    ]),
  );
  for (const name of names) expect(getAppLabels(await env.cluster.listPods({ node: name }))).toEqual([]);
});

test("under kubectl's role, a stack enrolls groups and drains a hook's node, and doctor says what to apply", async () => {
  await grantRules(env, 'spillway', KUBECTL_RULES);
  onTestFinished(() => applyRbac(env.cluster));
  // Without a list of nodes, an instance's node is found by its name.
  const instanceIds = await env.createGroup('workers', [null, null]);
  for (const id of instanceIds) await env.instanceNodes.registerNode(id, id);
  const [drainedId, otherId] = instanceIds;
  await env.cluster.placeWorkloads(
    [{ manifest: buildDeployment('api'), on: { [drainedId]: 2, [otherId]: 1 } }],
    [buildPdb('api', { maxUnavailable: 1 })],
  );
  const checkInvariants = await env.watchInvariants(drainedId);

  await env.scaleIn(drainedId);
  const { report } = await env.waitForDrain(drainedId);
  const doctor = await env.runCli(['doctor', '--json', ...STACK_FLAGS]);

  await checkInvariants();
  expect(report).toMatchObject({
    outcome: 'clean',
    moved: 2,
    reducedRole: { missingPermissions: expect.arrayContaining(['list nodes']) },
  });
  expect(doctor.code).toBe(0);
  expect(doctor.report.findings).toContainEqual({
    layer: 'permissions',
    level: 'warn',
    message: expect.stringContaining('list nodes, watch nodes, watch pods'),
    fix: expect.stringContaining('spillway rbac | kubectl apply'),
  });
});
