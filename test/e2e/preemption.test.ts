// Replacements that preempt the pods of other workloads.
import { expect, test } from 'vitest';
import { buildDeployment, buildStatefulSet, requestMemory } from '../testenv/kubernetes/manifests.ts';
import { useTestEnvironment } from './environment-fixture.ts';
import { usePlanFixture } from './plan-fixture.ts';

const env = useTestEnvironment();
const { planAndDrain } = usePlanFixture(env);
const PLACEHOLDER_CLASS = {
  apiVersion: 'scheduling.k8s.io/v1',
  kind: 'PriorityClass',
  metadata: { name: 'placeholder' },
  value: -10,
};
const WEB = 'Deployment default/web';

test.for([
  ['a surged pod preempts a last replica', { expected: [WEB] }],
  ['an evicted pod preempts a last replica', { buildPreemptor: buildStatefulSet, expected: [WEB] }],
  ['the victim has a Ready peer and room for its replacement', { on: { b: 1, c: 1 }, expected: [undefined] }],
  ['the victim is a placeholder', { priorityClassName: 'placeholder', expected: [] }],
])('%s', async ([, { buildPreemptor = buildDeployment, on = { b: 1 }, priorityClassName, expected }]) => {
  await env.addNodes('a');
  await env.cluster.addNode('b', { capacity: { memory: '3Gi' } });
  if (on.c) await env.cluster.addNode('c', { capacity: { memory: '2Gi' } });
  await env.cluster.apply(PLACEHOLDER_CLASS);
  const podSpec = { ...requestMemory('3Gi'), priorityClassName: 'system-cluster-critical' };
  await env.cluster.placeWorkloads([
    { manifest: buildPreemptor('dns', { podSpec }), on: { a: 1 } },
    { manifest: buildDeployment('web', { podSpec: { ...requestMemory('1Gi'), priorityClassName } }), on },
  ]);

  const { node, plan } = await planAndDrain();

  for (const { outcome, lost } of [plan, node]) {
    expect(lost.filter(({ reason }) => reason === 'Preempted').map(({ workload }) => workload)).toEqual(expected);
    expect(outcome).toBe(expected.includes(WEB) ? 'disrupted' : 'clean');
  }
});
