// Builders of manifests. Every pod is labelled `app: NAME`.
import { randomUUID } from 'node:crypto';
import { buildBehaviorAnnotations } from './pod-behavior.ts';
import { ROLLOUT_API_VERSION } from './rollouts.ts';

const buildMetadata = (name, { namespace = 'default' }) => ({ name, namespace });
const buildSelector = (name, { labels }) => ({ matchLabels: { app: labels?.app ?? name } });

function buildStartupProbe(startupProbeMs) {
  if (startupProbeMs === undefined) return undefined;
  return { tcpSocket: { port: 80 }, periodSeconds: 1, failureThreshold: Math.ceil(startupProbeMs / 1000) + 1 };
}

/** `labels` and `annotations` are set on the pod. `pvcNames` lists PVCs to mount. pod-behavior.ts lists the rest. */
function buildPodTemplate(name, options) {
  const { gracePeriodSeconds, pvcNames, labels, annotations, podSpec } = options;
  const { initMs, startupProbeMs } = { ...options, ...options.replacements };
  const volumes = pvcNames?.map((claimName) => ({ name: claimName, persistentVolumeClaim: { claimName } }));
  const volumeMounts = (podSpec?.volumes ?? volumes)?.map((volume) => ({
    name: volume.name,
    mountPath: `/${volume.name}`,
  }));
  const containers = podSpec?.containers ?? [{ name: 'main', image: 'simulated', volumeMounts }];
  return {
    metadata: {
      labels: { app: name, ...labels },
      annotations: { ...buildBehaviorAnnotations(options), ...annotations },
    },
    spec: {
      terminationGracePeriodSeconds: gracePeriodSeconds,
      initContainers: initMs === undefined ? undefined : [{ name: 'init', image: 'simulated' }],
      volumes,
      ...podSpec,
      containers: containers.map((container) => ({ startupProbe: buildStartupProbe(startupProbeMs), ...container })),
    },
  };
}

function buildController(kind, name, options, spec) {
  return {
    apiVersion: 'apps/v1',
    kind,
    metadata: buildMetadata(name, options),
    spec: {
      selector: buildSelector(name, options),
      template: buildPodTemplate(name, options),
      minReadySeconds: options.minReadySeconds,
      ...spec,
      ...options.spec,
    },
  };
}

export const buildDeployment = (name, options = {}) =>
  buildController('Deployment', name, options, { replicas: options.replicas, strategy: options.strategy });

export const buildStatefulSet = (name, options = {}) =>
  buildController('StatefulSet', name, options, { replicas: options.replicas, serviceName: name });

export const buildReplicaSet = (name, options = {}) =>
  buildController('ReplicaSet', name, options, { replicas: options.replicas });

export const buildReplicationController = (name, options = {}) => ({
  ...buildController('ReplicationController', name, options, {
    replicas: options.replicas,
    selector: buildSelector(name, options).matchLabels,
  }),
  apiVersion: 'v1',
});

/** An Argo Rollout. `placeWorkloads` creates its CRD and its ReplicaSet. */
export const buildRollout = (name, options = {}) => ({
  ...buildController('Rollout', name, options, { replicas: options.replicas }),
  apiVersion: ROLLOUT_API_VERSION,
});

export const buildDaemonSet = (name, options = {}) => buildController('DaemonSet', name, options, {});

export function buildJob(name, options = {}) {
  const template = buildPodTemplate(name, { ...options, podSpec: { restartPolicy: 'Never', ...options.podSpec } });
  return {
    apiVersion: 'batch/v1',
    kind: 'Job',
    metadata: buildMetadata(name, options),
    spec: { parallelism: options.replicas, template, ...options.spec },
  };
}

export function buildBarePod(name, options = {}) {
  const { metadata, spec } = buildPodTemplate(name, options);
  const { ownerReferences, finalizers, node } = options;
  return {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { ...buildMetadata(name, options), ...metadata, ownerReferences, finalizers },
    spec: { nodeName: node, ...spec },
  };
}

export const buildMirrorPod = (name, node, options = {}) =>
  buildBarePod(name, {
    ...options,
    node,
    annotations: { 'kubernetes.io/config.mirror': name, 'kubernetes.io/config.source': 'file', ...options.annotations },
  });

export function buildPdb(name, options = {}) {
  const { app = name, selector = { matchLabels: { app } } } = options;
  const { minAvailable, maxUnavailable, unhealthyPodEvictionPolicy } = options;
  return {
    apiVersion: 'policy/v1',
    kind: 'PodDisruptionBudget',
    metadata: buildMetadata(name, options),
    spec: { selector, minAvailable, maxUnavailable, unhealthyPodEvictionPolicy },
  };
}

export function buildService(name, options = {}) {
  const { app = name, selector = { app }, type, annotations, spec } = options;
  return {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { ...buildMetadata(name, options), annotations },
    spec: { selector, type, ports: [{ port: 80 }], ...spec },
  };
}

/** A PersistentVolume and its bound PVC, both called `name`: a CSI volume, or a local one on `localNode`. */
export function buildVolume(name, options = {}) {
  const { zone, localNode, detachMs = 0, accessMode = 'ReadWriteOnce' } = options;
  const pvcMetadata = buildMetadata(name, options);
  const shared = { accessModes: [accessMode], storageClassName: '' };
  const [key, topologyValue] = localNode
    ? ['kubernetes.io/hostname', localNode]
    : ['topology.kubernetes.io/zone', zone];
  const nodeSelectorTerms = [{ matchExpressions: [{ key, operator: 'In', values: [topologyValue] }] }];
  // The handle is unique because the attach-detach controller caches volumes across a reset.
  const source = localNode
    ? { local: { path: `/mnt/${name}` } }
    : { csi: { driver: 'csi.testenv.example', volumeHandle: `vol-${randomUUID()}` } };
  return [
    {
      apiVersion: 'v1',
      kind: 'PersistentVolume',
      metadata: { name, annotations: { 'testenv/detach-ms': String(detachMs) } },
      spec: {
        ...shared,
        ...source,
        capacity: { storage: '1Gi' },
        claimRef: pvcMetadata,
        nodeAffinity: topologyValue && { required: { nodeSelectorTerms } },
      },
    },
    {
      apiVersion: 'v1',
      kind: 'PersistentVolumeClaim',
      metadata: pvcMetadata,
      spec: { ...shared, volumeName: name, resources: { requests: { storage: '1Gi' } } },
    },
  ];
}

/** An Ingress of the AWS Load Balancer Controller, whose backend is the Service `name`. */
export function buildAlbIngress(name, options = {}) {
  const annotations = options.targetType && { 'alb.ingress.kubernetes.io/target-type': options.targetType };
  const backend = { service: { name, port: { number: 80 } } };
  return {
    apiVersion: 'networking.k8s.io/v1',
    kind: 'Ingress',
    metadata: { ...buildMetadata(name, options), annotations },
    spec: { ingressClassName: 'alb', rules: [{ http: { paths: [{ path: '/', pathType: 'Prefix', backend }] } }] },
  };
}

/** The `podSpec` of a pod that requests `memory`. */
export const requestMemory = (memory) => ({
  containers: [{ name: 'main', image: 'simulated', resources: { requests: { memory } } }],
});
