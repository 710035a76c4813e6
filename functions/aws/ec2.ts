import {
  CreateTagsCommand,
  DeleteTagsCommand,
  type EC2Client,
  type Instance as Ec2Instance,
  type Filter,
  type InstanceStatus,
  paginateDescribeInstanceStatus,
  paginateDescribeInstances,
  RebootInstancesCommand,
} from '@aws-sdk/client-ec2';
import { chunk } from 'es-toolkit';
import type { Tags } from '../api/tags.ts';
import type { Instance, PowerState, ScheduledEvent } from '../model/instance.ts';
import { collectItems, convertTags, ignoreAwsError } from './sdk.ts';

const GROUP_NAME_TAG = 'aws:autoscaling:groupName';
const MAX_FILTER_VALUES = 200;
const EVENT_CODES = ['instance-reboot', 'system-reboot', 'system-maintenance', 'instance-retirement', 'instance-stop'];

const POWER_STATES: Record<string, PowerState> = {
  stopping: 'stopping',
  'shutting-down': 'stopping',
  stopped: 'stopped',
  terminated: 'stopped',
};

function convertInstance({ InstanceId = '', State, PrivateDnsName, LaunchTime, Tags }: Ec2Instance): Instance {
  const tags = convertTags(Tags);
  return {
    id: InstanceId,
    powerState: POWER_STATES[State?.Name ?? ''] ?? 'running',
    dnsName: PrivateDnsName || undefined,
    launchedAt: LaunchTime?.getTime() ?? 0,
    groupName: tags[GROUP_NAME_TAG],
    tags,
  };
}

/** EC2 lists past events for a while, with a prefix on their description. */
const convertEvents = ({ InstanceId = '', Events = [] }: InstanceStatus): ScheduledEvent[] =>
  Events.filter(({ Description = '' }) => !/^\[(Completed|Canceled)\]/.test(Description)).map((event) => ({
    instanceId: InstanceId,
    code: event.Code ?? '',
    notBefore: event.NotBefore?.getTime() ?? Infinity,
    notAfter: event.NotAfter?.getTime(),
  }));

export function createEc2Api(client: EC2Client) {
  /** A filter omits unknown instances, whereas `InstanceIds` fails on them. */
  async function filterInstances(Name: string, values: string[], ...otherFilters: Filter[]): Promise<Instance[]> {
    const batches = chunk(values, MAX_FILTER_VALUES).map((Values) =>
      collectItems(
        paginateDescribeInstances({ client, pageSize: 1000 }, { Filters: [{ Name, Values }, ...otherFilters] }),
        (page) => page.Reservations?.flatMap((reservation) => reservation.Instances?.map(convertInstance) ?? []),
      ),
    );
    return (await Promise.all(batches)).flat();
  }

  return {
    describeInstances: (ids: string[]) => filterInstances('instance-id', ids),
    describeInstance: async (id: string): Promise<Instance | undefined> =>
      (await filterInstances('instance-id', [id]))[0],
    listInstancesByTagKey: (keys: string[]) => filterInstances('tag-key', keys),
    listStoppedInstances: (groupNames: string[]) =>
      filterInstances(`tag:${GROUP_NAME_TAG}`, groupNames, { Name: 'instance-state-name', Values: ['stopped'] }),
    tagInstance: (id: string, Key: string, Value: string) =>
      client.send(new CreateTagsCommand({ Resources: [id], Tags: [{ Key, Value }] })),
    /** Rejects if IAM denies `tagInstance`. */
    checkTagPermission: (id: string, Key: string) =>
      client
        .send(new CreateTagsCommand({ Resources: [id], Tags: [{ Key, Value: '' }], DryRun: true }))
        .catch(ignoreAwsError('DryRunOperation')),
    /** A tag with a value is deleted only if it still has that value. */
    untagInstance: (id: string, tags: Tags) =>
      client.send(
        new DeleteTagsCommand({ Resources: [id], Tags: Object.entries(tags).map(([Key, Value]) => ({ Key, Value })) }),
      ),
    rebootInstance: (id: string) => client.send(new RebootInstancesCommand({ InstanceIds: [id] })),
    listScheduledEvents: () =>
      collectItems(
        paginateDescribeInstanceStatus(
          { client, pageSize: 1000 },
          { Filters: [{ Name: 'event.code', Values: EVENT_CODES }] },
        ),
        (page) => page.InstanceStatuses?.flatMap(convertEvents),
      ),
  };
}
