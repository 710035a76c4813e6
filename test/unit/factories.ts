// Factories for the inputs of the pure functions.
import { EMPTY_DRAIN_STATE } from '../../functions/api/node-annotation.ts';
import { resolvePolicy } from '../../functions/api/policy.ts';
import { getEvictionDeadlines } from '../../functions/eviction/deadlines.ts';
import { createSelector } from '../../functions/model/selector.ts';
import { ClusterState } from '../../functions/scheduling/cluster-state.ts';

export const T0 = Date.parse('2027-01-01T03:00:00Z');
export const MINUTE_MS = 60_000;

/** A cordoned, Ready node. */
export const createNode = (name, overrides = {}) => ({
  name,
  uid: `uid-${name}`,
  resourceVersion: '1',
  createdAt: 0,
  labels: {},
  taints: [],
  allocatable: {},
  unschedulable: true,
  ready: true,
  unreachable: false,
  drainState: EMPTY_DRAIN_STATE,
  ...overrides,
});

/** An uncordoned node with 4 cores and 16 GiB. */
export const createSchedulableNode = (name, { zone = 'zone-1', labels, allocatable, ...overrides } = {}) =>
  createNode(name, {
    zone,
    labels: { 'kubernetes.io/hostname': name, 'topology.kubernetes.io/zone': zone, ...labels },
    allocatable: { cpu: 4, memory: 2 ** 34, pods: 1000, ...allocatable },
    unschedulable: false,
    ...overrides,
  });

export const createClusterState = (nodes, pods = [], overrides?) =>
  new ClusterState({ nodes, pods: pods.map((pod) => ({ pod, nodeName: pod.nodeName })), ...overrides });

/** The cluster is the snapshot's pods, its cordoned nodes and `schedulableNodes`. */
export const createForecastInputs = (snapshot, schedulableNodes = [createSchedulableNode('b')]) => ({
  cluster: createClusterState(
    [...snapshot.cordonedNodes.values(), ...schedulableNodes],
    [...snapshot.pods, ...snapshot.workloadPods],
  ),
  topologies: new Map(),
});

export const createLease = (id, overrides) => ({
  id,
  trigger: 'manual',
  action: 'drain',
  startedAt: T0,
  deadline: T0 + 30 * MINUTE_MS,
  phase: 'moving',
  ...overrides,
});

/** A Ready pod on node `a`. Its `app` label is `name` up to the first hyphen, and `kind` is its workload's kind. */
export function createPod(name, { kind = 'Deployment', ...overrides } = {}) {
  const [app] = name.split('-');
  const hasDeployment = kind === 'Deployment';
  const controller = {
    apiVersion: 'apps/v1',
    kind: hasDeployment ? 'ReplicaSet' : kind,
    name: app,
    uid: `set-${app}`,
    controller: true,
  };
  return {
    name,
    uid: name,
    namespace: 'shop',
    resourceVersion: '1',
    nodeName: 'a',
    labels: { app },
    ownerReferences: [controller],
    controller,
    ...(hasDeployment && { deploymentName: app, templateHash: 'h' }),
    surged: false,
    drainAnnotations: {},
    phase: 'Running',
    createdAt: T0 - 60 * MINUTE_MS,
    scheduledAt: T0 - 60 * MINUTE_MS,
    readyAt: T0 - 60 * MINUTE_MS + 3000,
    containersStopped: false,
    finalizers: [],
    terminationGracePeriodSeconds: 30,
    mirror: false,
    systemCritical: false,
    emptyDirs: [],
    pvcNames: [],
    ephemeralPvcNames: [],
    requests: {},
    limits: {},
    tolerations: [],
    nodeSelectorTerms: [[]],
    priority: 0,
    canPreempt: true,
    hostPorts: [],
    podAffinityTerms: [],
    podAntiAffinityTerms: [],
    spreadConstraints: [],
    ...overrides,
  };
}

export const SURGED = { surged: true, surgeReservation: { createdAt: T0, expiresAt: T0, unavailablePodUids: [] } };

export const isHealthy = ({ readyAt, deletionTimestamp }) => readyAt !== undefined && deletionTimestamp === undefined;

/** `pdbs` maps an app to its `desiredHealthy` or to PDB fields, and `deployments` maps an app to Deployment fields. */
export function createSnapshot(
  pods,
  { pdbs = {}, deployments = {}, node = createNode('a'), cordonedNodes = [], ...overrides } = {},
) {
  const podsByApp = Map.groupBy(pods, ({ labels }) => labels.app);
  const deploymentApps = [...podsByApp].filter(([, [first]]) => first.deploymentName);
  const getWorkloadFields = (app, appPods) => ({
    namespace: 'shop',
    selector: createSelector({ app }),
    replicas: appPods.filter(({ surged, deletionTimestamp }) => !surged && !deletionTimestamp).length,
    ...deployments[app],
  });
  return {
    node,
    pods: pods.filter(({ nodeName }) => nodeName === 'a'),
    workloadPods: pods.filter(({ nodeName }) => nodeName !== 'a'),
    cordonedNodes: new Map([node, ...cordonedNodes].map((cordoned) => [cordoned.name, cordoned])),
    pdbs: Object.entries(pdbs).map(([app, spec]) => {
      const fields = typeof spec === 'number' ? { desiredHealthy: spec } : spec;
      const appPods = podsByApp.get(app) ?? [];
      const currentHealthy = appPods.filter(isHealthy).length;
      const { namespace, selector, replicas } = getWorkloadFields(app, appPods);
      return {
        name: app,
        uid: `pdb-${app}`,
        resourceVersion: '1',
        namespace,
        selector,
        alwaysAllowsUnhealthy: false,
        statusOutdated: false,
        currentHealthy,
        expectedPods: replicas,
        disruptionsAllowed: Math.max(0, currentHealthy - fields.desiredHealthy),
        ...fields,
      };
    }),
    replicaSets: new Map(
      deploymentApps.map(([app, appPods]) => [
        `shop/${app}-h`,
        {
          name: `${app}-h`,
          uid: `set-${app}`,
          controller: { kind: 'Deployment', name: app, uid: `deployment-${app}` },
          minReadySeconds: 0,
          setsNodeName: false,
          ...getWorkloadFields(app, appPods),
        },
      ]),
    ),
    deployments: new Map(
      deploymentApps.map(([app, appPods]) => [
        `shop/${app}`,
        { name: app, uid: `deployment-${app}`, maxSurge: 1, surgeDisabled: false, ...getWorkloadFields(app, appPods) },
      ]),
    ),
    surgeConstraints: new Map(),
    volumes: new Map(),
    ...overrides,
  };
}

export const createDecisionContext = ({ policy, ...overrides } = {}) => ({
  policy: resolvePolicy({ onDeadline: 'force', ...policy }),
  deadlines: getEvictionDeadlines({ startedAt: T0, deadline: T0 + 30 * MINUTE_MS }),
  now: T0,
  lastProgressAt: T0,
  attempts: new Map(),
  attemptedGroupCount: 0,
  failedSurgeKeys: [],
  ...overrides,
});

/** A lifecycle hook's drain that entered the Evict state at T0, with a timeout of 30 minutes. */
export const createDrain = ({ progress, ...overrides } = {}) => ({
  trigger: 'hook',
  action: 'drain',
  policy: resolvePolicy({ onDeadline: 'force' }),
  node: { name: 'a' },
  startedAt: T0,
  window: { startedAt: T0, deadline: T0 + 30 * MINUTE_MS },
  nextState: 'Evict',
  stateEnteredAt: T0,
  progress: { lastProgressAt: T0, blockers: [], forcedPods: [], runningPodCount: 1, ...progress },
  ...overrides,
});
