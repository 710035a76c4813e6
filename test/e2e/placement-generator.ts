// Generates a cluster, and pods to schedule on it, from a seed.
import { range } from 'es-toolkit';
import { buildBarePod } from '../testenv/kubernetes/manifests.ts';
import { createSeededRandom } from '../testenv/seeded-random.ts';

const HOSTNAME = 'kubernetes.io/hostname';
const ZONE = 'topology.kubernetes.io/zone';
const BETA_ZONE = 'failure-domain.beta.kubernetes.io/zone';
const ZONES = ['us-east-1a', 'us-east-1b', 'us-east-1c'];
const TOPOLOGY_KEYS = [HOSTNAME, ZONE, ZONE, 'rack'];
const APPS = ['web', 'api', 'db'];
const GPU = 'example.com/gpu';
const CORDON_TAINT = { key: 'node.kubernetes.io/unschedulable', effect: 'NoSchedule' };
const NAMESPACE_TEAMS = { shop: 'red', billing: 'red', tools: 'blue' };
const VOLUME_COUNT = 4;

const buildPriorityClass = (name, value, preemptionPolicy?) => ({
  apiVersion: 'scheduling.k8s.io/v1',
  kind: 'PriorityClass',
  metadata: { name },
  value,
  preemptionPolicy,
});

/** The objects that every generated cluster refers to. */
export const SHARED_MANIFESTS = [
  ...Object.entries(NAMESPACE_TEAMS).map(([name, team]) => ({
    apiVersion: 'v1',
    kind: 'Namespace',
    metadata: { name, labels: { team } },
  })),
  buildPriorityClass('low', -10),
  buildPriorityClass('high', 1000),
  buildPriorityClass('non-preempting', 1000, 'Never'),
  {
    apiVersion: 'node.k8s.io/v1',
    kind: 'RuntimeClass',
    metadata: { name: 'sandbox' },
    handler: 'sandbox',
    overhead: { podFixed: { cpu: '500m', memory: '1Gi' } },
  },
];

export function generatePlacementScenario(seed, pendingPodCount) {
  const { nextInt, nextBoolean, pickItem } = createSeededRandom('placement', seed);
  const generateOptional = (percent, generate) => (nextBoolean(percent) ? generate() : undefined);
  const generateList = (min, max, generate) => range(nextInt(min, max)).map(generate);
  // With ample resources, more pods reach the topology filters, which come last.
  const hasLargeNodes = seed % 2 === 0;
  const nodeNames = range(nextInt(3, 7)).map((index) => `node-${seed}-${index}`);

  function generateNode(name) {
    const unschedulable = nextBoolean(20);
    const taint = generateOptional(20, () => ({
      key: 'dedicated',
      value: pickItem(['batch', 'infra']),
      effect: pickItem(['NoSchedule', 'NoSchedule', 'PreferNoSchedule']),
    }));
    return {
      name,
      zone: pickItem(ZONES),
      unschedulable,
      // The node controller would add the cordon's taint at an unknown time.
      taints: [taint, unschedulable && CORDON_TAINT].filter(Boolean),
      labels: {
        rack: generateOptional(75, () => pickItem(['r1', 'r2'])),
        generation: generateOptional(85, () => pickItem(['3', '5', '10', '4.5', ''])),
        ...generateOptional(8, () => ({ [ZONE]: undefined })),
      },
      capacity: {
        cpu: pickItem(['2', '4', '7500m']),
        memory: pickItem(['4Gi', '8Gi', '12.5G']),
        pods: pickItem(['4', '20', '20']),
        [GPU]: generateOptional(40, () => '2'),
        ...(hasLargeNodes && { cpu: '64', memory: '256Gi', pods: '110', [GPU]: '16' }),
      },
    };
  }

  const generateNodeRequirement = () =>
    pickItem([
      { key: ZONE, operator: pickItem(['In', 'NotIn']), values: [pickItem(ZONES), pickItem(ZONES)] },
      { key: 'rack', operator: pickItem(['Exists', 'DoesNotExist']) },
      { key: 'rack', operator: 'NotIn', values: ['r1'] },
      { key: 'generation', operator: pickItem(['Gt', 'Lt']), values: [pickItem(['3', '4', '6'])] },
      { key: HOSTNAME, operator: 'In', values: [pickItem(nodeNames)] },
    ]);

  const generateNodeSelector = () => ({
    nodeSelectorTerms: generateList(1, 2, () => {
      if (nextBoolean(10)) return {};
      const field = { key: 'metadata.name', operator: pickItem(['In', 'NotIn']), values: [pickItem(nodeNames)] };
      return nextBoolean(20)
        ? { matchFields: [field] }
        : { matchExpressions: generateList(1, 2, generateNodeRequirement) };
    }),
  });

  function generateVolume(index) {
    const name = `volume-${seed}-${index}`;
    const shared = { accessModes: ['ReadWriteMany'], storageClassName: '' };
    const usesLabels = nextBoolean(40);
    const labels = { [pickItem([ZONE, BETA_ZONE])]: generateList(1, 2, () => pickItem(ZONES)).join('__') };
    const spec = {
      ...shared,
      nfs: { server: 'nfs.example', path: '/' },
      capacity: { storage: '1Gi' },
      claimRef: { namespace: 'shop', name },
      nodeAffinity: usesLabels ? undefined : { required: generateNodeSelector() },
    };
    return [
      { apiVersion: 'v1', kind: 'PersistentVolume', metadata: { name, labels: usesLabels ? labels : undefined }, spec },
      {
        apiVersion: 'v1',
        kind: 'PersistentVolumeClaim',
        metadata: { namespace: 'shop', name },
        spec: { ...shared, volumeName: name, resources: { requests: { storage: '1Gi' } } },
      },
    ];
  }

  function generateLabelSelector(app) {
    if (nextBoolean(55)) return { matchLabels: { app } };
    return pickItem([
      { matchLabels: { app: pickItem(APPS) } },
      { matchLabels: { app: pickItem(APPS) } },
      { matchExpressions: [{ key: 'app', operator: pickItem(['In', 'NotIn']), values: [pickItem(APPS), 'other'] }] },
      { matchExpressions: [{ key: 'revision', operator: pickItem(['Exists', 'DoesNotExist']) }] },
      {},
      undefined,
    ]);
  }

  /** The API server rejects `matchLabelKeys` without a selector, or with a key that the selector has. */
  function generatePodSelector(app) {
    const labelSelector = generateLabelSelector(app);
    const allowsKeys = labelSelector && labelSelector.matchExpressions?.[0].key !== 'revision';
    return { labelSelector, matchLabelKeys: generateOptional(allowsKeys ? 25 : 0, () => ['revision']) };
  }

  const generatePodAffinity = (app) => ({
    requiredDuringSchedulingIgnoredDuringExecution: generateList(1, nextBoolean(30) ? 2 : 1, () => ({
      ...generatePodSelector(app),
      topologyKey: pickItem([HOSTNAME, ...TOPOLOGY_KEYS]),
      namespaces: generateOptional(15, () => [pickItem(Object.keys(NAMESPACE_TEAMS))]),
      namespaceSelector: generateOptional(20, () =>
        pickItem([
          {},
          { matchLabels: { team: pickItem(['red', 'blue']) } },
          { matchLabels: { 'kubernetes.io/metadata.name': 'billing' } },
        ]),
      ),
    })),
  });

  const generateSpreadConstraints = (app) =>
    [...new Set(generateList(1, 2, () => pickItem(TOPOLOGY_KEYS)))].map((topologyKey) => {
      const isRequired = nextBoolean(90);
      return {
        ...generatePodSelector(app),
        topologyKey,
        maxSkew: pickItem([1, 1, 1, 2]),
        whenUnsatisfiable: isRequired ? 'DoNotSchedule' : 'ScheduleAnyway',
        minDomains: generateOptional(isRequired ? 25 : 0, () => nextInt(2, 4)),
        nodeAffinityPolicy: pickItem([undefined, 'Honor', 'Ignore']),
        nodeTaintsPolicy: pickItem([undefined, 'Honor', 'Ignore']),
      };
    });

  function generateContainers() {
    // The ports of one pod must differ.
    const hostPorts = nextBoolean(50) ? [80, 443] : [443, 80];
    function generateContainer(name) {
      const limits = generateOptional(6, () => ({ [GPU]: pickItem(['0', '1', '2']) }));
      const requests = {
        cpu: generateOptional(60, () => pickItem(['0', '100m', '250m', '0.5', '1', '1500m'])),
        memory: generateOptional(60, () => pickItem(['0', '256Mi', '512Mi', '1.125G', '1Gi', '3Gi'])),
      };
      const ports = generateOptional(hostPorts.length > 0 ? 18 : 0, () => [
        {
          containerPort: 8080,
          hostPort: hostPorts.pop(),
          protocol: pickItem([undefined, 'TCP', 'UDP']),
          hostIP: pickItem([undefined, '0.0.0.0', '10.0.0.1', '10.0.0.2']),
        },
      ]);
      return { name, image: 'simulated', ports, resources: { requests, limits } };
    }
    return {
      containers: generateList(1, nextBoolean(20) ? 2 : 1, (index) => generateContainer(`main-${index}`)),
      initContainers: generateOptional(25, () =>
        generateList(1, 3, (index) => ({
          ...generateContainer(`init-${index}`),
          restartPolicy: generateOptional(50, () => 'Always'),
        })),
      ),
    };
  }

  /** Pod-level requests must cover those of the containers. */
  const generatePodLevelResources = () => ({
    containers: [{ name: 'main', image: 'simulated', resources: { requests: { cpu: '100m', memory: '1Gi' } } }],
    resources: { requests: pickItem([{ cpu: '2' }, { memory: '4Gi' }, { cpu: '1', memory: '2Gi' }]) },
  });

  const generateToleration = () =>
    pickItem([
      { operator: 'Exists' },
      { key: 'dedicated', operator: 'Exists' },
      {
        key: 'dedicated',
        value: pickItem(['batch', 'infra']),
        effect: pickItem([undefined, 'NoSchedule', 'NoExecute']),
      },
      { ...CORDON_TAINT, operator: 'Exists' },
    ]);

  function generatePod(name, node?) {
    const app = pickItem(APPS);
    const namespace = pickItem(['shop', 'shop', 'shop', 'shop', 'billing', 'tools']);
    const isTerminating = node !== undefined && nextBoolean(15);
    const priorityClassName = pickItem([undefined, undefined, undefined, 'low', 'high', 'non-preempting']);
    const manifest = buildBarePod(name, {
      namespace,
      node,
      labels: { app, revision: generateOptional(80, () => pickItem(['1', '2'])) },
      ...(isTerminating ? { gracePeriodSeconds: 3600, stopMs: 3_600_000 } : { gracePeriodSeconds: 0 }),
      podSpec: {
        ...(nextBoolean(10) ? generatePodLevelResources() : generateContainers()),
        runtimeClassName: generateOptional(10, () => 'sandbox'),
        // A preemptor would wait an hour for a terminating victim.
        priorityClassName: isTerminating ? 'high' : priorityClassName,
        affinity: {
          podAntiAffinity: generateOptional(node ? 10 : 20, () => generatePodAffinity(app)),
          podAffinity: generateOptional(node ? 0 : 20, () => generatePodAffinity(app)),
          nodeAffinity: generateOptional(node ? 0 : 25, () => ({
            requiredDuringSchedulingIgnoredDuringExecution: generateNodeSelector(),
          })),
        },
        ...(!node && {
          nodeSelector: generateOptional(10, () => pickItem([{ rack: 'r1' }, { [ZONE]: pickItem(ZONES) }])),
          tolerations: generateOptional(30, () => [generateToleration()]),
          topologySpreadConstraints: generateOptional(hasLargeNodes ? 75 : 35, () => generateSpreadConstraints(app)),
          volumes: generateOptional(namespace === 'shop' ? 20 : 0, () => [
            { name: 'data', persistentVolumeClaim: { claimName: `volume-${seed}-${nextInt(0, VOLUME_COUNT - 1)}` } },
          ]),
        }),
      },
    });
    return { manifest, isTerminating };
  }

  return {
    nodes: nodeNames.map(generateNode),
    volumes: range(VOLUME_COUNT).flatMap(generateVolume),
    existingPods: generateList(nodeNames.length, 2 * nodeNames.length, (index) =>
      generatePod(`existing-${seed}-${index}`, pickItem(nodeNames)),
    ),
    pendingPods: range(pendingPodCount).map((index) => generatePod(`pending-${seed}-${index}`).manifest),
  };
}
