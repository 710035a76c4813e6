// The simulator stores groups and instances itself, since moto's have no lifecycle. It must match moto where moto can
// respond.
import { AutoScaling } from '@aws-sdk/client-auto-scaling';
import { EC2 } from '@aws-sdk/client-ec2';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { createAutoScalingApi } from '../../../functions/aws/auto-scaling.ts';
import { createEc2Api } from '../../../functions/aws/ec2.ts';
import { zones } from './account.ts';
import { startAws } from './aws.ts';

const TAG = { Key: 'kubernetes.io/cluster/prod', Value: 'owned' };

let aws;
beforeAll(async () => {
  aws = await startAws();
});
afterAll(() => aws.stop());

/** Makes Spillway's calls through its own AWS modules, and returns the results. */
async function collectResponses(config) {
  const [autoScaling, ec2] = [new AutoScaling(config), new EC2(config)];
  const account = { ...createAutoScalingApi(autoScaling), ...createEc2Api(ec2) };
  const group = await account.describeGroup('workers');
  const [first, second] = group.instances.map(({ id }) => id);
  const getNames = (groups) => groups.map(({ name }) => name);
  const responses = {
    group,
    noGroup: await account.describeGroup('nobody'),
    byKey: getNames(await account.listGroupsByTag(TAG.Key)),
    byValue: getNames(await account.listGroupsByTag(TAG.Key, TAG.Value)),
    byOtherValue: getNames(await account.listGroupsByTag(TAG.Key, 'shared')),
    membership: await account.describeMembership(first),
    noMembership: await account.describeMembership('i-00000000000000000'),
    noInstance: await account.describeInstance('i-00000000000000000'),
  };

  await account.putLifecycleHook('workers', {
    name: 'drain',
    transition: 'terminate',
    heartbeatTimeoutMs: 90_000,
    defaultResult: 'CONTINUE',
  });
  responses.hooks = await account.listLifecycleHooks('workers');
  await account.deleteLifecycleHook('workers', 'drain');
  responses.noHooks = await account.listLifecycleHooks('workers');

  await account.tagInstance(first, 'kept', 'new');
  await account.tagInstance(first, 'dropped', 'old');
  await account.untagInstance(first, { kept: 'old', dropped: 'old' });
  responses.tagged = await account.describeInstance(first);

  await ec2.stopInstances({ InstanceIds: [second] });
  responses.stopped = (await account.listStoppedInstances(['workers'])).map(({ id, powerState }) => [
    id === second,
    powerState,
  ]);
  await ec2.startInstances({ InstanceIds: [second] });

  await account.terminateInstance(first);
  responses.terminated = (await account.describeInstance(first)).powerState;
  responses.replaced = await account.describeGroup('workers');

  await account.suspendLaunch('workers');
  await account.tagGroup('workers', 'frozen', 'yes');
  responses.frozen = await account.describeGroup('workers');
  await account.resumeLaunch('workers');
  await account.untagGroup('workers', 'frozen');
  await account.resizeGroup('workers', { MinSize: 0, MaxSize: 0, DesiredCapacity: 0 });
  responses.emptied = await account.describeGroup('workers');

  // IDs, addresses and times differ by design. Only the simulator tags an instance with its launch template, as EC2
  // does.
  const normalizeValue = (key, value) => {
    if (key.startsWith('aws:ec2launchtemplate:')) return undefined;
    return ['id', 'dnsName', 'launchedAt'].includes(key) ? typeof value : value;
  };
  return JSON.parse(JSON.stringify(responses, normalizeValue).replaceAll(/lt-\w+/g, 'template'));
}

test("Spillway's calls on groups, hooks and instances get the same responses from the simulator as from moto", async () => {
  const moto = { ...aws.clientConfig, endpoint: await aws.getMotoEndpoint() };
  const { LaunchTemplate } = await new EC2(moto).createLaunchTemplate({
    LaunchTemplateName: 'workers',
    LaunchTemplateData: { ImageId: 'ami-00000000', InstanceType: 'm7g.large' },
  });
  await new AutoScaling(moto).createAutoScalingGroup({
    AutoScalingGroupName: 'workers',
    LaunchTemplate: { LaunchTemplateId: LaunchTemplate.LaunchTemplateId, Version: '1' },
    AvailabilityZones: zones,
    MinSize: 1,
    MaxSize: 5,
    DesiredCapacity: 2,
    Tags: [{ ...TAG, PropagateAtLaunch: true }],
  });
  aws.createGroup('workers', { size: 2, min: 1, max: 5, tags: { [TAG.Key]: TAG.Value } });

  const fromMoto = await collectResponses(moto);
  expect(fromMoto).toMatchObject({ byKey: ['workers'], terminated: 'stopped', frozen: { launchSuspended: true } });
  expect(await collectResponses(aws.clientConfig)).toEqual(fromMoto);
});
