// Builds the cluster of a generated scenario.
import { sumBy, uniq } from 'es-toolkit';
import * as manifests from '../testenv/kubernetes/manifests.ts';
import { DRAINED_NODE } from './differential-scenario.ts';

const HOSTNAME = 'kubernetes.io/hostname';
const BUILDERS = {
  Deployment: manifests.buildDeployment,
  StatefulSet: manifests.buildStatefulSet,
  ReplicaSet: manifests.buildReplicaSet,
  ReplicationController: manifests.buildReplicationController,
  Rollout: manifests.buildRollout,
  Job: manifests.buildJob,
  Pod: manifests.buildBarePod,
};

const getNamespace = ({ name, quotaHeadroom }) => (quotaHeadroom === undefined ? 'default' : name);
const selectApp = (app) => ({ matchLabels: { app } });
const requireAffinity = (type, rule) => ({
  affinity: { [type]: { requiredDuringSchedulingIgnoredDuringExecution: rule } },
});
const requireSpread = (app, topologyKey) => ({
  topologySpreadConstraints: [
    { maxSkew: 1, topologyKey, whenUnsatisfiable: 'DoNotSchedule', labelSelector: selectApp(app) },
  ],
});

function requirePools({ on }, nodes) {
  const values = uniq(nodes.filter(({ name }) => name in on).map(({ pool }) => pool));
  const matchExpressions = [{ key: 'pool', operator: 'In', values }];
  return requireAffinity('nodeAffinity', { nodeSelectorTerms: [{ matchExpressions }] });
}

const CONSTRAINT_BUILDERS = {
  none: () => ({}),
  nodeAffinity: requirePools,
  pinned: () => ({ nodeSelector: { [HOSTNAME]: DRAINED_NODE } }),
  podAffinity: ({ anchorName }) =>
    requireAffinity('podAffinity', [{ topologyKey: HOSTNAME, labelSelector: selectApp(anchorName) }]),
  antiAffinity: ({ name }) =>
    requireAffinity('podAntiAffinity', [{ topologyKey: HOSTNAME, labelSelector: selectApp(name) }]),
  zoneSpread: ({ name }) => requireSpread(name, 'topology.kubernetes.io/zone'),
  hostnameSpread: ({ name }) => requireSpread(name, HOSTNAME),
};

function buildPlacement(app, nodes) {
  const { name, kind, on, constraint, strategy, podManagementPolicy, timing, fault } = app;
  const podSpec = {
    ...manifests.requestMemory('1Gi'),
    ...CONSTRAINT_BUILDERS[constraint](app, nodes),
    priorityClassName: app.isSystemCritical ? 'system-cluster-critical' : undefined,
  };
  const options = { namespace: getNamespace(app), strategy, spec: { podManagementPolicy }, podSpec };
  return { manifest: BUILDERS[kind](name, { ...options, ...timing, ...fault }), on };
}

const buildQuota = (app) => ({
  apiVersion: 'v1',
  kind: 'ResourceQuota',
  metadata: { name: app.name, namespace: getNamespace(app) },
  spec: { hard: { pods: String(sumBy(Object.values(app.on), Number) + app.quotaHeadroom) } },
});

const buildPdb = ({ name, appNames, limit }, apps) =>
  manifests.buildPdb(name, {
    ...limit,
    namespace: getNamespace(apps.find((app) => app.name === appNames[0])),
    selector: { matchExpressions: [{ key: 'app', operator: 'In', values: appNames }] },
  });

export async function buildScenarioCluster(cluster, { nodes, apps, pdbs, hasDaemonSet }) {
  for (const { name, zone, pool, freePodCount } of nodes) {
    const podCount = sumBy(apps, ({ on }) => on[name] ?? 0) + freePodCount;
    await cluster.addNode(name, { zone, labels: { pool }, capacity: { memory: `${podCount * 1024 + 100}Mi` } });
  }
  await cluster.placeWorkloads(
    apps.map((app) => buildPlacement(app, nodes)),
    [
      apps.filter(({ quotaHeadroom }) => quotaHeadroom !== undefined).map(buildQuota),
      pdbs.map((pdb) => buildPdb(pdb, apps)),
      hasDaemonSet ? [manifests.buildDaemonSet('agent')] : [],
    ],
  );
}
