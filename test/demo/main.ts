// Scales in an Auto Scaling group and logs the deployed stack's drain. `--record FILE` also writes the log as an SVG.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { SetDesiredCapacityCommand } from '@aws-sdk/client-auto-scaling';
import { startTestEnvironment } from '../testenv/environment.ts';
import { getForceDeleteSchedule, watchInvariants } from '../testenv/invariants.ts';
import { waitUntil } from '../testenv/processes.ts';
import { createEventLog } from './event-log.ts';
import { renderRecording } from './recording.ts';
import { ADDITIONAL_MANIFESTS, NODE_CAPACITY, NODE_NAMES, PLACEMENTS } from './workloads.ts';

const DRAIN_TIMEOUT_MS = 24_000;
const POLICY = { timeout: `${DRAIN_TIMEOUT_MS / 1000}s`, batchSize: 8 };
const NEW_NODE_NAME = 'ip-10-0-1-99';
const NODE_LAUNCH_DELAY_MS = 4000;
const POLL_INTERVAL_MS = 30;
/** The drain deadline counts from the lifecycle event's timestamp, which is truncated to seconds. */
const EVENT_TIME_PRECISION_MS = 1000;

async function simulateClusterAutoscaler({ cluster }, logEvent) {
  const hasPendingReplacement = async () =>
    (await cluster.listEvents()).some(({ reason }) => reason === 'ReplacementPending');
  await waitUntil('a ReplacementPending event', hasPendingReplacement, { intervalMs: 250 });
  await sleep(NODE_LAUNCH_DELAY_MS);
  await cluster.addNode(NEW_NODE_NAME, { capacity: NODE_CAPACITY });
  logEvent('node', `${NEW_NODE_NAME} joins the cluster (simulated cluster autoscaler)`);
}

async function logUntilComplete(logChanges) {
  const signal = AbortSignal.timeout(3 * DRAIN_TIMEOUT_MS);
  while (!(await logChanges())) await sleep(POLL_INTERVAL_MS, undefined, { signal });
}

const [targetNode] = NODE_NAMES;
const { record: recordingPath } = parseArgs({ options: { record: { type: 'string' } } }).values;

console.error('Starting a real Kubernetes control plane, with simulated kubelets and a simulated AWS account…');
const env = await startTestEnvironment({ aws: {} });
try {
  await env.deployStack({ policy: POLICY });
  const [instanceId] = await env.createGroup('workers', NODE_NAMES, { node: { capacity: NODE_CAPACITY } });
  await env.cluster.placeWorkloads(PLACEMENTS, ADDITIONAL_MANIFESTS);
  const invariantWatcher = await watchInvariants(env, [targetNode]);
  const { lines, printLine, logEvent, logChanges } = createEventLog(env, targetNode);

  logEvent('scale', `Auto Scaling group workers: desired capacity from 3 to 2, drain timeout ${POLICY.timeout}`);
  await env.autoScaling.send(new SetDesiredCapacityCommand({ AutoScalingGroupName: 'workers', DesiredCapacity: 2 }));
  await Promise.all([simulateClusterAutoscaler(env, logEvent), logUntilComplete(logChanges)]);

  const { report } = await env.waitForDrain(instanceId);
  const { startedAt } = await env.aws.waitForLifecycleCompletion(instanceId);
  const { invariantViolations, minReady } = await invariantWatcher.finish({
    timeoutMs: DRAIN_TIMEOUT_MS,
    forceDeleteTime: getForceDeleteSchedule(startedAt - EVENT_TIME_PRECISION_MS, DRAIN_TIMEOUT_MS),
  });
  printLine('');
  printLine(
    `${report.name} drained with outcome ${report.outcome}: ${report.moved} pods removed, ${report.forced.length} of them force-deleted.`,
  );
  printLine(
    `Minimum Ready replicas of single-replica Deployment shop/checkout: ${minReady.checkout}. Invariant violations: ${invariantViolations.join('; ') || 'none'}.`,
  );

  assert.deepEqual(invariantViolations, []);
  assert.equal(minReady.checkout, 1, 'Deployment shop/checkout must keep 1 Ready replica');
  assert.equal(report.outcome, 'forced', 'the PDB shop/ledger must block its pod until the force-delete time');
  if (recordingPath) writeFileSync(recordingPath, renderRecording(lines));
} finally {
  await env.stop();
}
