import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { resolvePolicy } from '../../../functions/api/policy.ts';
import { needsEviction, validateDrainablePods } from '../../../functions/eviction/pod-filters.ts';
import * as converters from '../../../functions/kubernetes/converters.ts';
import { mayBeLocalTo } from '../../../functions/model/volume.ts';

const PARAMETERS = { seed: 1, numRuns: 300 };
const TIMESTAMP = '2027-01-01T00:00:00Z';
const selector = { matchLabels: { app: 'web' }, matchExpressions: [{ key: 'tier', operator: 'In', values: ['1'] }] };
const nodeSelector = { nodeSelectorTerms: [{ matchExpressions: [{ key: 'disk', operator: 'In', values: ['ssd'] }] }] };
const podAffinity = {
  requiredDuringSchedulingIgnoredDuringExecution: [{ labelSelector: selector, topologyKey: 'zone' }],
};
const container = {
  name: 'main',
  resources: { requests: { cpu: '1' }, limits: { memory: '1Gi' } },
  ports: [{ hostPort: 80 }],
};
const buildConditions = (...types) =>
  types.map((type) => ({ type, status: 'True', lastTransitionTime: TIMESTAMP, message: 'text' }));
const metadata = {
  name: 'web-1',
  namespace: 'shop',
  uid: 'uid-1',
  resourceVersion: '1',
  generation: 1,
  creationTimestamp: TIMESTAMP,
  labels: { app: 'web', 'pod-template-hash': 'h' },
  annotations: { 'spillway/drain': 'wait' },
  finalizers: ['example.com/keep'],
  ownerReferences: [{ apiVersion: 'apps/v1', kind: 'ReplicaSet', name: 'web-h', uid: 'uid-2', controller: true }],
};

/** The `spec` and `status` of a valid object, by converter. */
const OBJECTS = {
  convertPod: {
    spec: {
      nodeName: 'a',
      containers: [container],
      initContainers: [{ ...container, restartPolicy: 'Always' }],
      volumes: [
        { name: 'cache', emptyDir: {} },
        { name: 'data', persistentVolumeClaim: { claimName: 'data' } },
      ],
      nodeSelector: { disk: 'ssd' },
      tolerations: [{ key: 'special', operator: 'Exists' }],
      affinity: {
        nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: nodeSelector },
        podAffinity,
        podAntiAffinity: podAffinity,
      },
      topologySpreadConstraints: [
        { maxSkew: 1, topologyKey: 'zone', whenUnsatisfiable: 'DoNotSchedule', labelSelector: selector },
      ],
    },
    status: {
      phase: 'Running',
      conditions: buildConditions('Ready', 'PodScheduled'),
      containerStatuses: [{ ready: false, restartCount: 2, state: { waiting: { reason: 'CrashLoopBackOff' } } }],
    },
  },
  convertNode: {
    spec: {
      providerID: 'aws:///eu-west-1a/i-0abc',
      unschedulable: true,
      taints: [{ key: 'special', effect: 'NoSchedule' }],
    },
    status: { allocatable: { cpu: '4' }, conditions: buildConditions('Ready'), nodeInfo: { bootID: 'boot' } },
  },
  convertPdb: {
    spec: { selector, minAvailable: 1 },
    status: {
      observedGeneration: 1,
      disruptedPods: { 'web-2': TIMESTAMP },
      conditions: buildConditions('DisruptionAllowed'),
    },
  },
  convertReplicaSet: {
    spec: { selector, replicas: 2, template: { spec: { nodeName: 'a' } } },
    status: { conditions: buildConditions('ReplicaFailure') },
  },
  convertDeployment: {
    spec: { selector, replicas: 2, strategy: { type: 'RollingUpdate', rollingUpdate: { maxSurge: '25%' } } },
  },
  convertResourceQuota: { spec: { scopes: [] }, status: { hard: { pods: '2' }, used: { pods: '1' } } },
  convertBoundVolume: {
    spec: {
      claimRef: { namespace: 'shop', name: 'data' },
      local: { path: '/mnt' },
      nodeAffinity: { required: nodeSelector },
    },
    status: { phase: 'Bound' },
  },
};
const IDENTITY_PATHS = ['metadata', 'metadata.name', 'metadata.namespace', 'metadata.uid'];

/** The path of each property. The elements of an array are not properties. */
const listPaths = (value, prefix = []) =>
  typeof value === 'object'
    ? Object.entries(value).flatMap(([key, child]) => [
        ...(Array.isArray(value) ? [] : [[...prefix, key]]),
        ...listPaths(child, [...prefix, key]),
      ])
    : [];

/** A copy of the object, as the API server would send it, with `value` at each path. Undefined omits the property. */
function buildObject(converterName, paths = [], value?) {
  const object = JSON.parse(JSON.stringify({ metadata, ...OBJECTS[converterName] }));
  for (const path of paths.toSorted((a, b) => b.length - a.length))
    path.slice(0, -1).reduce((parent, key) => parent[key], object)[path.at(-1)] = value;
  return JSON.parse(JSON.stringify(object));
}

const generatePaths = (converterName) =>
  fc.uniqueArray(
    fc.constantFrom(
      ...listPaths(buildObject(converterName)).filter((path) => !IDENTITY_PATHS.includes(path.join('.'))),
    ),
    { minLength: 1, maxLength: 4 },
  );
const invalidValues = fc.constantFrom(7, 'text', true, [null], [7], { key: 7 });

describe.each(Object.keys(OBJECTS))('%s', (name) => {
  const convert = Reflect.get(converters, name);

  test('reads a null field as an omitted one', async () => {
    const property = fc.property(generatePaths(name), (paths) => {
      expect(convert(buildObject(name, paths, null))).toEqual(convert(buildObject(name, paths)));
    });
    await fc.assert(property, PARAMETERS);
  });

  test("keeps the object's name when a field has the wrong type", async () => {
    const property = fc.property(generatePaths(name), invalidValues, (paths, value) => {
      const model = convert(buildObject(name, paths, value));
      // These two converters also filter.
      if (model || !['convertResourceQuota', 'convertBoundVolume'].includes(name)) expect(model.name).toBe('web-1');
    });
    await fc.assert(property, PARAMETERS);
  });
});

test.each(['spec.containers', 'spec.volumes', 'status.conditions'])(
  'a pod with an invalid %s is evicted, and only with consent for its emptyDir data',
  (field) => {
    const pod = converters.convertPod(buildObject('convertPod', [field.split('.')], 7));
    const policy = resolvePolicy({});
    expect(pod).toMatchObject({ uid: 'uid-1', nodeName: 'a', deploymentName: 'web', omittedFields: [field] });
    expect(needsEviction(pod, policy)).toBe(true);
    expect(validateDrainablePods([pod], policy, false)?.code).toBe('EmptyDirData');
  },
);

test('a PersistentVolume with an invalid node affinity may be local to any node', () => {
  const volume = converters.convertBoundVolume(
    buildObject('convertBoundVolume', [['spec', 'nodeAffinity', 'required', 'nodeSelectorTerms']], 7),
  );
  expect(mayBeLocalTo(volume, converters.convertNode(buildObject('convertNode')))).toBe(true);
});
