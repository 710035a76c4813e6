// EC2 instances: their state and tags, and the events for state changes.
import { randomBytes } from 'node:crypto';
import { account, formatArn, region } from './account.ts';
import { AwsError } from './protocols.ts';

export const formatInstanceArn = (id) => formatArn('ec2', `instance/${id}`);

export function createInstances(cloud) {
  const all = new Map();
  const listeners = new Set();
  let launchCount = 0;

  function getInstance(id) {
    if (!all.has(id)) throw new AwsError('InvalidInstanceID.NotFound', `The instance ID '${id}' does not exist`);
    return all.get(id);
  }

  function notifyListeners(eventName, { id, groupName, zone, privateDnsName }) {
    for (const { subscribedEventName, listener } of listeners) {
      if (subscribedEventName !== eventName) continue;
      void cloud.background.start(() => listener({ instanceId: id, group: groupName, zone, privateDnsName }));
    }
  }

  function publishEvent(detailType, { id }, detail) {
    const event = { source: 'aws.ec2', 'detail-type': detailType, resources: [formatInstanceArn(id)] };
    cloud.events.publishEvent({ ...event, detail: { 'instance-id': id, ...detail } });
  }

  function changeState(instance, eventName, states) {
    if (instance.state === 'terminated' || instance.state === states.at(-1)) return;
    instance.state = states.at(-1);
    notifyListeners(eventName, instance);
    for (const state of states) publishEvent('EC2 Instance State-change Notification', instance, { state });
  }

  return {
    all,
    get: getInstance,
    publishEvent,

    launch(fields) {
      launchCount++;
      const address = `10.0.${launchCount >> 8}.${launchCount & 255}`;
      const instance = {
        id: `i-0${randomBytes(8).toString('hex')}`,
        address,
        privateDnsName: `ip-${address.replaceAll('.', '-')}.ec2.internal`,
        launchTime: new Date(),
        scheduledEvents: [],
        ...fields,
      };
      all.set(instance.id, instance);
      changeState(instance, 'launched', ['pending', 'running']);
      return instance;
    },
    start: (instance) => changeState(instance, 'started', ['pending', 'running']),
    stop: (instance) => changeState(instance, 'stopped', ['stopping', 'stopped']),
    terminate: (instance) => changeState(instance, 'terminated', ['shutting-down', 'terminated']),
    reboot: (instance) => notifyListeners('rebooted', instance),

    /** Listeners outlive a reset. Returns a function that removes this one. */
    on(subscribedEventName, listener) {
      const entry = { subscribedEventName, listener };
      listeners.add(entry);
      return () => listeners.delete(entry);
    },

    scheduleMaintenance(ids, startTime, { code = 'instance-retirement' } = {}) {
      const notBefore = new Date(startTime);
      const eventId = `instance-event-0${randomBytes(8).toString('hex')}`;
      for (const id of ids)
        getInstance(id).scheduledEvents.push({ instanceEventId: eventId, code, description: code, notBefore });
      const eventTypeCode = `AWS_EC2_${code.toUpperCase().replaceAll('-', '_')}_SCHEDULED`;
      return cloud.events.controls.emit({
        source: 'aws.health',
        'detail-type': 'AWS Health Event',
        resources: ids,
        detail: {
          eventArn: `arn:aws:health:${region}::event/EC2/${eventTypeCode}/${eventId}`,
          service: 'EC2',
          eventTypeCode,
          eventTypeCategory: 'scheduledChange',
          eventRegion: region,
          affectedAccount: account,
          startTime: notBefore.toUTCString(),
          affectedEntities: ids.map((entityValue) => ({ entityValue })),
        },
      });
    },
  };
}
