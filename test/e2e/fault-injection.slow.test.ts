// Fails or repeats each call of a drain in turn, and checks every invariant each time. FAULT_SEED selects the faults.
import { expect, test } from 'vitest';
import { createOccurrenceCounter, formatKubernetesCall } from '../testenv/call-keys.ts';
import { getForceDeleteSchedule } from '../testenv/invariants.ts';
import { buildDeployment, buildPdb, buildStatefulSet } from '../testenv/kubernetes/manifests.ts';
import { createSeededRandom } from '../testenv/seeded-random.ts';
import { useTestEnvironment } from './environment-fixture.ts';

const SEED = Number(process.env.FAULT_SEED ?? 1);
const KUBERNETES_FAULTS = ['reset', 'lose-response', 'repeat', { status: 500, body: 'etcdserver: leader changed' }];
// The SDK retries a 500 itself, so Spillway's error handling would not run.
const AWS_FAULTS = ['lose-response', 'repeat', { status: 400, code: 'InternalFailure', message: 'injected' }];
const FORCED_DRAIN_TIMEOUT_MS = 12_000;
const PATCH_NODE = 'PATCH /api/v1/nodes/a';
const PODS = '/api/v1/namespaces/default/pods';

const env = useTestEnvironment({ stack: {}, aws: { waitScale: 0.05 } });

const buildSingleReplica = (startMs) => buildDeployment('web', { startMs, stopMs: 50, gracePeriodSeconds: 1 });

// `isTarget` selects the calls that get a fault. `requiredCalls` fails the test if it selects too few.
const SCENARIOS = [
  {
    title: 'a lifecycle hook drain with a surge',
    workload: buildSingleReplica(200),
    expectedOutcome: 'clean',
    isTarget: (call) => /#[1-3]$/.test(call),
    requiredCalls: [
      'states StartExecution #1',
      `${PATCH_NODE} #1`,
      `${PATCH_NODE} #2`,
      `${PATCH_NODE} #3`,
      `PATCH ${PODS}/web-POD #1`,
      `POST ${PODS}/web-POD/eviction #1`,
      'autoscaling CompleteLifecycleAction #1',
      'events PutEvents #1',
    ],
    async runDrain(instanceId) {
      await env.scaleIn(instanceId);
      return env.waitForDrain(instanceId);
    },
  },
  {
    title: 'a lifecycle hook drain that force-deletes a pod',
    workload: buildStatefulSet('web', { stopMs: 50, gracePeriodSeconds: 4 }),
    tags: { 'spillway/timeout': `${FORCED_DRAIN_TIMEOUT_MS}ms` },
    expectedOutcome: 'forced',
    isTarget: (call) => /^(DELETE .* #1|PATCH .* #[3-5])$/.test(call),
    requiredCalls: [`${PATCH_NODE} #3`, `${PATCH_NODE} #4`, `DELETE ${PODS}/web-0 #1`],
    async runDrain(instanceId) {
      const forceDeleteTime = getForceDeleteSchedule(Date.now() - 1000, FORCED_DRAIN_TIMEOUT_MS);
      await env.scaleIn(instanceId);
      const { report } = await env.waitForDrain(instanceId);
      return { report, invariantOptions: { forceDeleteTime, timeoutMs: FORCED_DRAIN_TIMEOUT_MS } };
    },
  },
  {
    title: 'a manual drain that times out and is reverted',
    workload: buildSingleReplica(600_000),
    expectedOutcome: 'aborted',
    isTarget: (call) => /^PATCH .* #[2-5]$/.test(call),
    requiredCalls: [`${PATCH_NODE} #3`, `PATCH ${PODS}/web-POD #2`],
    runDrain: () => env.runExecution('Drain', { nodes: ['a'], timeout: '6s', leaveLoadBalancers: true }),
  },
];

/** Returns a function that names each call by what it requests and its occurrence number, such as `GET /path #2`. */
function createCallNamer() {
  const countOccurrence = createOccurrenceCounter();
  return (request) => {
    const key = request.method ? formatKubernetesCall(request) : `${request.service} ${request.action}`;
    return `${key} #${countOccurrence(key)}`;
  };
}

const isSpillwayCall = ({ principal, functionName }) => principal !== 'admin' && functionName !== undefined;

/**
 * Runs one drain with a fault on the first call that `needsFault` accepts. Returns the calls as the proxy and the AWS
 * endpoint recorded them, so the result shows what was injected and not what was intended.
 */
async function runWithOneFault({ workload, tags, runDrain, expectedOutcome }, needsFault) {
  const [instanceId] = await env.createGroup('workers', ['a', 'b'], { tags });
  await env.cluster.placeWorkloads([{ manifest: workload, on: { a: 1 } }], [buildPdb('web', { minAvailable: 1 })]);
  const checkInvariants = await env.watchInvariants('a');

  const nameInterceptedCall = createCallNamer();
  let planned;
  function selectFault(request, faults) {
    const call = nameInterceptedCall(request);
    if (planned || !needsFault(call)) return undefined;
    planned = { call, fault: createSeededRandom(SEED, call).pickItem(faults) };
    return planned.fault;
  }
  const [requestOffset, callOffset] = [env.proxy.requests.length, env.aws.calls.length];
  env.interceptKubernetes((request) => selectFault(request, KUBERNETES_FAULTS));
  env.aws.intercept((call) => (isSpillwayCall(call) ? selectFault(call, AWS_FAULTS) : undefined));

  const { report, invariantOptions } = await runDrain(instanceId);

  const context = `FAULT_SEED=${SEED}, ${planned ? JSON.stringify(planned) : 'no fault'}`;
  await checkInvariants({ ...invariantOptions, context });
  expect(report?.outcome, `${context}: ${report?.summary}`).toBe(expectedOutcome);
  const nameRecordedCall = createCallNamer();
  const records = [
    ...env.proxy.requests.slice(requestOffset),
    ...env.aws.calls.slice(callOffset).filter(isSpillwayCall),
  ];
  const calls = records.map((record) => ({ call: nameRecordedCall(record), fault: record.fault }));
  const injected = calls.filter(({ fault }) => fault);
  expect(injected, 'the injected faults').toEqual(planned ? [planned] : []);
  await env.reset();
  return { calls: calls.map(({ call }) => call), faultedCall: injected[0]?.call };
}

// Some calls depend on timing, so a list taken from one run may not recur. Instead each run injects a fault into a call
// that has had none, until a run makes no such call.
test.each(SCENARIOS)(
  '$title keeps every invariant, whichever call fails',
  async (scenario) => {
    const faultedCalls = new Set();
    const needsFault = (call) => scenario.isTarget(call) && !faultedCalls.has(call);

    let run = await runWithOneFault(scenario, needsFault);
    while (run.faultedCall) {
      faultedCalls.add(run.faultedCall);
      run = await runWithOneFault(scenario, needsFault);
    }

    const plannedCalls = new Set([...scenario.requiredCalls, ...run.calls.filter(scenario.isTarget)]);
    expect([...plannedCalls.difference(faultedCalls)], 'calls that never had a fault').toEqual([]);
  },
  1_200_000,
);
