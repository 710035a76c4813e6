// Shared steps of the tests that use Auto Scaling groups.
import { AutoScaling } from '@aws-sdk/client-auto-scaling';
import { EC2 } from '@aws-sdk/client-ec2';
import { SFN } from '@aws-sdk/client-sfn';
import { beforeAll } from 'vitest';
import { CLUSTER_NAME } from '../testenv/environment.ts';
import { getForceDeleteSchedule } from '../testenv/invariants.ts';
import { buildDeployment, buildPdb, buildStatefulSet } from '../testenv/kubernetes/manifests.ts';
import { waitUntil } from '../testenv/processes.ts';

const WAIT_STATES = ['Wait', 'WaitForKubelet'];

export const HOOK_NAME = `spillway-drain-${CLUSTER_NAME}`;
export const withDrainTimeout = (timeoutSeconds) => ({ tags: { 'spillway/timeout': `${timeoutSeconds}s` } });
export const isHookEvent = (event) => event['detail-type'].endsWith('Lifecycle Action');

/**
 * The `checkInvariants` options for a lifecycle hook drain that reached its deadline. Event times have whole seconds.
 */
export const getForceDeleteOptions = ({ startedAt }, timeoutSeconds, laterPodCount = 0) => ({
  timeoutMs: timeoutSeconds * 1000,
  forceDeleteTime: getForceDeleteSchedule(startedAt - 1000, timeoutSeconds * 1000, laterPodCount),
});

export function useAutoScalingFixture(env) {
  // The reconciliation during deployment found no group, and its metric would count towards the first test's alarms.
  beforeAll(() => env.aws.reset());
  const listExecutions = (instanceId) => env.aws.listExecutions().filter(({ name }) => name.startsWith(instanceId));
  const countIterations = (instanceId) =>
    listExecutions(instanceId)
      .at(-1)
      ?.states.filter((state) => WAIT_STATES.includes(state)).length ?? 0;
  return {
    listExecutions,
    createAutoScalingClient: () => new AutoScaling(env.aws.clientConfig),
    createEc2Client: () => new EC2(env.aws.clientConfig),
    stopExecution: (instanceId) =>
      new SFN(env.aws.clientConfig).stopExecution({ executionArn: listExecutions(instanceId).at(-1).arn }),

    /**
     * Creates the group `workers` with nodes a and b, and an evictable replica on each. Returns the instance ID of a.
     */
    async createDrainableNode(options?) {
      const [instanceId] = await env.createGroup('workers', ['a', 'b'], options);
      await env.cluster.placeWorkloads([{ manifest: buildDeployment('web'), on: { a: 1, b: 1 } }]);
      return instanceId;
    },
    /** Like `createDrainableNode`, but the one pod on a, db-0, has a PDB with disruptionsAllowed 0 until `relaxPdb`. */
    async createPdbBlockedNode(options?, name = 'workers') {
      const [instanceId] = await env.createGroup(name, ['a', 'b'], options);
      await env.cluster.placeWorkloads(
        [{ manifest: buildStatefulSet('db', { gracePeriodSeconds: 2 }), on: { a: 1 } }],
        [buildPdb('db', { minAvailable: 1 })],
      );
      return instanceId;
    },
    relaxPdb: () => env.cluster.apply([buildPdb('db', { minAvailable: 0 })]),

    /** Resolves when the instance's latest execution has entered a Wait state `iterationCount` times. */
    waitForIterations: (instanceId, iterationCount = 1) =>
      waitUntil(`${iterationCount} iterations through Wait`, () => countIterations(instanceId) >= iterationCount),
    /** Terminates the instance through its group, and resolves when its drain has entered Wait. */
    async scaleInUntilBlocked(instanceId) {
      await env.scaleIn(instanceId);
      await waitUntil('the drain to enter Wait', () => countIterations(instanceId) > 0);
    },

    getHookNames: (group) => env.aws.getLifecycleHooks(group).map(({ LifecycleHookName }) => LifecycleHookName),
    getTaintKeys: async (name) => (await env.cluster.getNode(name)).spec.taints?.map(({ key }) => key) ?? [],
    /** The alarms in state ALARM, without the stack's name prefix. */
    getFiringAlarms: () =>
      env.aws
        .listAlarms()
        .filter(({ state }) => state === 'ALARM')
        .map(({ name }) => name.replace(/^.*-[0-9a-f]{8}-/, ''))
        .sort(),
  };
}
