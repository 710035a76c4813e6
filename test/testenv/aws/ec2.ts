// The EC2 calls that concern instances. Members have their names on the wire, which differ from the SDK's.
import { account } from './account.ts';
import { buildTaggedTarget, getWildcardTarget } from './iam.ts';
import { formatInstanceArn } from './instances.ts';
import { AwsError, paginate } from './protocols.ts';
import { matchesWildcard } from './wildcard.ts';

const STATE_CODES = { running: 16, terminated: 48, stopped: 80 };
const FILTERS = {
  'availability-zone': ({ zone }) => [zone],
  'event.code': ({ scheduledEvents }) => scheduledEvents.map(({ code }) => code),
  'instance-id': ({ id }) => [id],
  'instance-state-name': ({ state }) => [state],
  'private-dns-name': ({ privateDnsName }) => [privateDnsName],
  'private-ip-address': ({ address }) => [address],
  'tag-key': ({ tags }) => Object.keys(tags),
};

function createFilter({ Name, Value = [] }) {
  const getValues = Name.startsWith('tag:') ? ({ tags }) => [tags[Name.slice(4)] ?? []].flat() : FILTERS[Name];
  if (!getValues) throw new Error(`The EC2 filter ${Name} is not supported by the test environment`);
  if (Value.length > 200) throw new AwsError('FilterLimitExceeded', 'The maximum number of filter values is 200');
  return (instance) => getValues(instance).some((value) => Value.some((pattern) => matchesWildcard(pattern, value)));
}

const describeState = ({ state }) => ({ code: STATE_CODES[state], name: state });

const describeInstance = (instance) => ({
  instanceId: instance.id,
  instanceType: 'm7g.large',
  instanceState: describeState(instance),
  instanceLifecycle: instance.spot ? 'spot' : undefined,
  launchTime: instance.launchTime,
  placement: { availabilityZone: instance.zone },
  privateDnsName: instance.state === 'terminated' ? '' : instance.privateDnsName,
  privateIpAddress: instance.state === 'terminated' ? undefined : instance.address,
  tagSet: Object.entries(instance.tags).map(([key, value]) => ({ key, value })),
});

function validateTags(tags) {
  for (const { Key, Value = '' } of tags) {
    if (Key.startsWith('aws:'))
      throw new AwsError('InvalidParameterValue', "Tag keys starting with 'aws:' are reserved");
    if (Key.length > 128 || Value.length > 256) throw new AwsError('InvalidParameterValue', `Tag ${Key} is too long`);
  }
}

export function createEc2Api({ instances, groups }) {
  function selectInstances({ InstanceId, Filter = [], MaxResults, NextToken }, isVisible = () => true) {
    if (InstanceId && MaxResults) {
      throw new AwsError('InvalidParameterCombination', 'The parameter instancesSet cannot be used with maxResults');
    }
    const filters = [isVisible, ...Filter.map(createFilter)];
    const candidates = InstanceId?.map(instances.get) ?? [...instances.all.values()];
    const matching = candidates.filter((instance) => filters.every((predicate) => predicate(instance)));
    return paginate(matching, MaxResults ?? 1000, NextToken);
  }

  const defineInstanceOperation = (member, apply) => ({
    targets(input) {
      if (!input[member]?.every((id) => id.startsWith('i-'))) throw new Error(`${member} must list instances`);
      return input[member].map((id) =>
        buildTaggedTarget('ec2', formatInstanceArn(id), instances.all.get(id)?.tags, input.Tag),
      );
    },
    run(input) {
      // moto handles every other resource type.
      if (!input[member]?.every((id) => id.startsWith('i-'))) return;
      if (input.DryRun === 'true') throw new AwsError('DryRunOperation', 'Request would have succeeded.', 412);
      for (const instance of input[member].map(instances.get)) apply(instance, input);
      return { return: true };
    },
  });

  return {
    DescribeInstances: {
      targets: getWildcardTarget,
      run(input) {
        const { items, next } = selectInstances(input);
        const reservationSet = items.map((instance) => ({
          ownerId: account,
          instancesSet: [describeInstance(instance)],
        }));
        return { reservationSet, nextToken: next };
      },
    },
    DescribeInstanceStatus: {
      targets: getWildcardTarget,
      run(input) {
        if (input.InstanceId?.length > 100)
          throw new AwsError('InvalidRequest', 'At most 100 instance IDs may be given');
        const unsupported = input.Filter?.find(({ Name }) => /^(tag|instance-id|private)/.test(Name));
        if (unsupported) throw new AwsError('InvalidParameterValue', `The filter '${unsupported.Name}' is invalid`);
        const { items, next } = selectInstances(
          input,
          ({ state }) => state === 'running' || input.IncludeAllInstances === 'true',
        );
        const instanceStatusSet = items.map((instance) => ({
          instanceId: instance.id,
          availabilityZone: instance.zone,
          instanceState: describeState(instance),
          eventsSet: instance.scheduledEvents.length ? instance.scheduledEvents : undefined,
        }));
        return { instanceStatusSet, nextToken: next };
      },
    },
    CreateTags: defineInstanceOperation('ResourceId', (instance, { Tag }) => {
      validateTags(Tag);
      const tags = { ...instance.tags, ...Object.fromEntries(Tag.map(({ Key, Value = '' }) => [Key, Value])) };
      if (Object.keys(tags).filter((key) => !key.startsWith('aws:')).length > 50) {
        throw new AwsError('TagLimitExceeded', 'The maximum number of Tags for a resource has been reached.');
      }
      instance.tags = tags;
    }),
    DeleteTags: defineInstanceOperation('ResourceId', ({ tags }, { Tag }) => {
      const allUserTags = Object.keys(tags).flatMap((Key) => (Key.startsWith('aws:') ? [] : { Key }));
      validateTags(Tag ?? []);
      for (const { Key, Value } of Tag ?? allUserTags) if (Value === undefined || Value === tags[Key]) delete tags[Key];
    }),
    RebootInstances: defineInstanceOperation('InstanceId', (instance) => {
      if (instance.state !== 'running') throw new AwsError('IncorrectState', `${instance.id} is ${instance.state}`);
      instances.reboot(instance);
    }),
    StartInstances: defineInstanceOperation('InstanceId', instances.start),
    StopInstances: defineInstanceOperation('InstanceId', instances.stop),
    TerminateInstances: defineInstanceOperation('InstanceId', groups.kill),
  };
}
