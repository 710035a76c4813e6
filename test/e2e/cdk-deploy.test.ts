// Deployment with the real CDK CLI, and a drain on a second, independent Step Functions interpreter (moto's).
import { expect, test } from 'vitest';
import { CLUSTER_NAME } from '../testenv/environment.ts';
import { createTempDirectory, repositoryRoot } from '../testenv/processes.ts';
import { HOOK_NAME, useAutoScalingFixture } from './auto-scaling-fixture.ts';
import { useTestEnvironment } from './environment-fixture.ts';

const env = useTestEnvironment({ aws: { interpreter: 'moto' } });
const asg = useAutoScalingFixture(env);

test('cdk bootstrap and cdk deploy install a stack that drains, and cdk destroy removes it', {
  timeout: 400_000,
}, async () => {
  const assemblyDirectory = createTempDirectory('assembly');
  async function runCdk(...args) {
    const { code, stderr } = await env.aws.runCdk([...args, '--output', assemblyDirectory], { cwd: repositoryRoot });
    expect(code, stderr).toBe(0);
  }
  const instanceId = await asg.createPdbBlockedNode({ reconcile: false });
  const checkInvariants = await env.watchInvariants('a');

  await runCdk('bootstrap', '-c', `cluster=${CLUSTER_NAME}`, `aws://${env.aws.account}/${env.aws.region}`);
  await runCdk('deploy', '-c', `cluster=${CLUSTER_NAME}`, '--require-approval', 'never');
  expect(asg.getHookNames('workers')).toEqual([HOOK_NAME]);

  await asg.scaleInUntilBlocked(instanceId);
  await asg.relaxPdb();
  const { report, states } = await env.waitForDrain(instanceId);
  expect(report).toMatchObject({
    name: 'a',
    outcome: 'disrupted',
    moved: 1,
    disruptions: [{ workload: 'StatefulSet default/db', reason: 'Downtime' }],
  });
  expect(states).toEqual(
    expect.arrayContaining(['Cordon', 'Evict', 'Wait', 'CheckDeadline', 'CompleteLifecycleAction']),
  );
  expect(env.aws.calls.some(({ principal }) => principal === 'moto-interpreter')).toBe(true);
  expect(await env.aws.waitForLifecycleCompletion(instanceId)).toMatchObject({ endedBy: 'call', result: 'CONTINUE' });

  await runCdk('destroy', '-c', `cluster=${CLUSTER_NAME}`, '--force');

  await checkInvariants();
  expect(asg.getHookNames('workers')).toEqual([]);
  expect(env.aws.listResources('AWS::Lambda::Function')).toEqual([]);
});
