// The instance lifecycle of Auto Scaling groups. In moto, an instance goes directly from InService to terminated.
import { randomBytes, randomUUID } from 'node:crypto';
import { formatArn, zones } from './account.ts';
import { LAUNCHING, TERMINATING } from './lifecycle-actions.ts';
import { AwsError } from './protocols.ts';

const GROUP_LOCATION = 'AutoScalingGroup';
const ACTIVE_REFRESH_STATUSES = ['Pending', 'InProgress', 'Baking', 'Cancelling', 'RollbackInProgress'];

export const formatGroupArn = (name, id) =>
  formatArn('autoscaling', `autoScalingGroup:${id}:autoScalingGroupName/${name}`);
export const toTagMap = (tags) => Object.fromEntries([...tags].map(({ Key, Value }) => [Key, Value]));
export const isInWarmPool = ({ lifecycle }) => lifecycle.startsWith('Warmed:');
export const countsAsCapacity = ({ lifecycle }) => /^(Pending|InService|ReplacingRootVolume)/.test(lifecycle);

export function createGroups({ instances, actions, background }) {
  const all = new Map();

  function getGroup(name) {
    if (!all.has(name)) throw new AwsError('ValidationError', `AutoScalingGroup name not found - ${name}`);
    return all.get(name);
  }

  const findGroup = (instance) =>
    all.get(instance?.groupName)?.members.has(instance) ? getGroup(instance.groupName) : undefined;

  function getInstanceInState(lifecycle, id) {
    const instance = instances.get(id);
    if (instance.lifecycle !== lifecycle) throw new Error(`${id} is ${instance.lifecycle}, not ${lifecycle}`);
    return instance;
  }

  function useCurrentVersion(instance, { templateId, version }) {
    instance.version = version;
    Object.assign(instance.tags, {
      'aws:ec2launchtemplate:id': templateId,
      'aws:ec2launchtemplate:version': `${version}`,
    });
  }

  function runLaunchHooks(instance, route) {
    const group = findGroup(instance);
    instance.lifecycle = 'Pending:Wait';
    actions.startActions(group, instance.id, LAUNCHING, { ...route, Destination: GROUP_LOCATION }, (result) => {
      if (result === 'CONTINUE') {
        instance.lifecycle = 'InService';
        return;
      }
      beginTermination(instance);
      reconcileCapacity(group);
    });
  }

  function launchInstance(group) {
    const propagated = toTagMap(group.tags.values().filter(({ PropagateAtLaunch }) => PropagateAtLaunch));
    const instance = instances.launch({
      groupName: group.name,
      zone: group.zones[group.launchCount++ % group.zones.length],
      spot: group.spot,
      tags: { ...propagated, 'aws:autoscaling:groupName': group.name },
    });
    useCurrentVersion(instance, group);
    group.members.add(instance);
    runLaunchHooks(instance, { Origin: 'EC2' });
  }

  function startWarmInstance(instance) {
    instances.start(instance);
    runLaunchHooks(instance, { Origin: 'WarmPool' });
  }

  function removeInstance(instance) {
    const group = findGroup(instance);
    group.members.delete(instance);
    instance.lifecycle = 'Terminated';
    instances.terminate(instance);
  }

  /** Runs the termination hooks, then terminates the instance or moves it to the warm pool. */
  function beginTermination(instance, Destination = 'EC2') {
    const group = findGroup(instance);
    const wasInWarmPool = isInWarmPool(instance);
    actions.discardActions(instance.id, 'abandoned');
    instance.lifecycle = wasInWarmPool
      ? 'Warmed:Terminating:Wait'
      : Destination === 'EC2'
        ? 'Terminating:Wait'
        : 'Warmed:Pending:Wait';
    const route = { Origin: wasInWarmPool ? 'WarmPool' : GROUP_LOCATION, Destination };
    actions.startActions(group, instance.id, TERMINATING, route, (result) => {
      if (result === 'ABANDON' && group.retainOnAbandon) instance.lifecycle = 'Terminating:Retained';
      else if (Destination === 'EC2' || result === 'ABANDON' || instance.state === 'terminated')
        removeInstance(instance);
      else {
        instance.lifecycle = 'Warmed:Stopped';
        instances.stop(instance);
      }
    });
  }

  function reconcileCapacity(group) {
    const activeInstances = [...group.members].filter(countsAsCapacity);
    const desiredCount = Math.ceil(group.desired / (group.weight ?? 1));
    if (!group.suspended.has('Launch')) {
      for (let count = activeInstances.length; count < desiredCount; count++) {
        const warmInstance = group.members.values().find(({ lifecycle }) => lifecycle === 'Warmed:Stopped');
        if (warmInstance) startWarmInstance(warmInstance);
        else launchInstance(group);
      }
    }
    if (!group.suspended.has('Terminate')) {
      // Outdated instances are terminated first, then the oldest.
      const candidates = activeInstances
        .filter((instance) => !instance.protected)
        .sort((a, b) => a.version - b.version);
      for (const instance of candidates.slice(0, Math.max(0, activeInstances.length - desiredCount))) {
        beginTermination(instance, group.warmPool ? 'WarmPool' : 'EC2');
      }
    }
  }

  /** Terminates the instance through EC2. Its group still runs the termination hooks afterwards. */
  function terminateThroughEc2(instance) {
    instances.terminate(instance);
    const group = findGroup(instance);
    if (!group || /Terminating|Warmed:Pending/.test(instance.lifecycle)) return;
    beginTermination(instance);
    reconcileCapacity(group);
  }

  const controls = {
    /** Returns the instance IDs. With `warmPool`, scale-in stops instances. `weight` is each one's WeightedCapacity. */
    createGroup(name, { size = 1, min = 0, max = Math.max(2 * size, 10), tags = {}, ...options } = {}) {
      if (all.has(name)) throw new Error(`The group ${name} exists already`);
      const group = {
        name,
        arn: formatGroupArn(name, randomUUID()),
        createdTime: new Date(),
        min,
        max,
        desired: size * (options.weight ?? 1),
        zones,
        launchCount: 0,
        templateId: `lt-0${randomBytes(8).toString('hex')}`,
        version: 1,
        tags: new Map(
          Object.entries(tags)
            .filter(([, Value]) => Value !== undefined)
            .map(([Key, Value]) => [Key, { Key, Value, PropagateAtLaunch: true }]),
        ),
        members: new Set(),
        hooks: new Map(),
        suspended: new Set(),
        refreshes: [],
        ...options,
      };
      all.set(name, group);
      reconcileCapacity(group);
      return [...group.members].map(({ id }) => id);
    },

    /** Simulates the time, an hour after termination, when EC2 no longer lists the instance. */
    purgeInstance(id) {
      removeInstance(instances.get(id));
      instances.all.delete(id);
    },

    returnToWarmPool(id) {
      const instance = getInstanceInState('InService', id);
      findGroup(instance).desired--;
      findGroup(instance).warmPool = true;
      beginTermination(instance, 'WarmPool');
    },

    leaveWarmPool(id) {
      const instance = getInstanceInState('Warmed:Stopped', id);
      findGroup(instance).desired++;
      startWarmInstance(instance);
    },

    /** After the terminate hooks the same instance reboots and passes the launch hooks. */
    replaceRootVolume(id) {
      const instance = getInstanceInState('InService', id);
      const group = findGroup(instance);
      const route = { Origin: GROUP_LOCATION, Destination: GROUP_LOCATION, Action: 'ReplaceRootVolume' };
      instance.lifecycle = 'ReplacingRootVolume:Wait';
      actions.startActions(group, id, TERMINATING, route, () => {
        useCurrentVersion(instance, group);
        instances.reboot(instance);
        runLaunchHooks(instance, route);
      });
    },

    interruptSpotInstance(id, { noticeMs = 120_000 } = {}) {
      const instance = Object.assign(instances.get(id), { spot: true });
      instances.publishEvent('EC2 Spot Instance Interruption Warning', instance, { 'instance-action': 'terminate' });
      background.schedule(noticeMs, () => terminateThroughEc2(instance));
    },

    /** Makes the existing instances outdated. Returns the new version number. */
    createLaunchTemplateVersion: (name) => ++getGroup(name).version,

    /** Updates the active instance refresh, or starts one. Other fields are copied to the response. */
    setInstanceRefresh(name, { status, ...fields }) {
      const { refreshes } = getGroup(name);
      if (!ACTIVE_REFRESH_STATUSES.includes(refreshes[0]?.Status)) {
        refreshes.unshift({ InstanceRefreshId: randomUUID(), AutoScalingGroupName: name, StartTime: new Date() });
      }
      const EndTime = ACTIVE_REFRESH_STATUSES.includes(status) ? undefined : new Date();
      return Object.assign(refreshes[0], { Status: status, EndTime }, fields).InstanceRefreshId;
    },
  };

  return {
    all,
    get: getGroup,
    findGroup,
    reconcile: reconcileCapacity,
    beginTermination,
    remove: removeInstance,
    kill: terminateThroughEc2,
    controls,
  };
}
