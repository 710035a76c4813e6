// The history and payload sizes of large rollouts, with the real definition and stubs for PlanRollout and the child executions.
import { randomBytes, randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { systemClock } from '../../functions/api/clock.ts';
import { CONTROL_TASKS } from '../../functions/handlers/control-tasks.ts';
import { orderTargets } from '../../functions/rollout/batches.ts';
import { MAX_TARGET_BYTES } from '../../functions/rollout/tasks/plan-rollout.ts';
import { formatArn } from '../testenv/aws/account.ts';
import { openExecution, PAYLOAD_LIMIT_BYTES } from '../testenv/aws/execution.ts';
import { localInterpreter } from '../testenv/aws/local-interpreter.ts';

const HISTORY_LIMIT = 25_000;
const STATE_MACHINE_NAME = 'SpillwayRolloutMachine0A1B2C3D-a1B2c3D4e5F6';
const DefinitionString = readFileSync(new URL('../../statemachine/rollout.asl.json', import.meta.url), 'utf8')
  .replaceAll(/\$\{(\w+Function)\}/g, formatArn('lambda', 'function:$1'))
  .replaceAll(/\$\{Partition\}/g, 'aws');

const buildNodes = (nodeCount, domain) =>
  Array.from({ length: nodeCount }, (_, index) => ({
    name: `ip-10-120-${100 + (index % 100)}-${100 + Math.floor(index / 100)}.${domain}`,
    uid: randomUUID(),
    instanceId: `i-${randomBytes(9).toString('hex').slice(1)}`,
    zone: `ap-southeast-2${'abc'[index % 3]}`,
    labels: {},
    taints: [],
  }));

/** Every child reports the outcome `forced`, with `workloadCount` workloads and a summary of `summaryLength` characters. */
async function runRollout(nodes, options, summaryLength, workloadCount = 0) {
  const cluster = {
    server: `https://${'A'.repeat(32)}.gr7.ap-southeast-2.eks.amazonaws.com`,
    certificateAuthority: 'A'.repeat(1500),
  };
  const tasks = {
    ...CONTROL_TASKS,
    PlanRollout: ({ request: { nodes: _, ...request }, ...rollout }) => ({
      ...rollout,
      request,
      targets: orderTargets(nodes, request),
      warnings: Array(10).fill('w'.repeat(400)),
      nextState: 'SelectNextNodes',
    }),
  };
  const context = { clock: systemClock, defaultPolicy: {}, stack: { getClusterEndpoint: () => cluster } };
  const cloud = {
    settings: { waitScale: 1 },
    calls: [],
    iam: { authorize() {} },
    background: { report: (error) => expect.soft(error).toBeUndefined() },
    lambda: {
      invoke: async (_, { task, input }) => ({ result: JSON.parse(JSON.stringify(await tasks[task](input, context))) }),
    },
    stepFunctions: {
      start: ({ input }) => ({
        closed: Promise.resolve(),
        summary: {
          status: 'SUCCEEDED',
          output: {
            name: JSON.parse(input).nodes[0],
            outcome: 'forced',
            summary: 's'.repeat(summaryLength),
            disruptedWorkloads: Array.from(
              { length: workloadCount },
              () => `StatefulSet ${randomUUID()}/${randomUUID()}`,
            ),
          },
        },
      }),
    },
  };
  const input = { action: 'restart', byZone: true, nodes: nodes.map(({ name }) => name), ...options };
  const execution = openExecution(
    { name: STATE_MACHINE_NAME, properties: { DefinitionString } },
    randomUUID(),
    JSON.stringify(input),
  );
  await localInterpreter(cloud)(execution);
  expect(execution.summary).toMatchObject({ status: 'SUCCEEDED', output: { counts: { forced: nodes.length } } });
  return execution.summary;
}

test.each([1, 40])(
  'a rollout of 500 nodes, %i at a time, uses under half of the history limit and of the payload limit',
  async (maxUnavailable) => {
    const { historyEvents, largestPayloadBytes } = await runRollout(
      buildNodes(500, 'ap-southeast-2.compute.internal'),
      { maxUnavailable },
      400,
    );
    expect(historyEvents).toBeLessThan(HISTORY_LIMIT / 2);
    expect(largestPayloadBytes).toBeLessThan(PAYLOAD_LIMIT_BYTES / 2);
  },
);

test('the largest target list that PlanRollout accepts fits the payload limit together with the longest summaries', async () => {
  const nodes = buildNodes(1000, 'ap-southeast-2.compute.internal.example');
  expect(JSON.stringify(orderTargets(nodes, { byZone: true })).length).toBeGreaterThanOrEqual(MAX_TARGET_BYTES);
  expect((await runRollout(nodes, { maxUnavailable: 40 }, 1000, 5)).largestPayloadBytes).toBeLessThan(
    PAYLOAD_LIMIT_BYTES,
  );
});
