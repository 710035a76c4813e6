import { expect, test } from 'vitest';
import { convertBoundVolume, convertPod } from '../../../functions/kubernetes/converters.ts';
import { mayBeLocalTo, selectPersistentData } from '../../../functions/model/volume.ts';
import { createNode } from '../factories.ts';

const HOSTNAME = 'kubernetes.io/hostname';
const ZONE = 'topology.kubernetes.io/zone';
const CSI_KEY = 'topology.example.com/node';
const NODE = createNode('a', {
  instanceId: 'i-0a',
  labels: { [HOSTNAME]: 'host-a', [ZONE]: 'us-east-1a', [CSI_KEY]: 'i-0a' },
});

const LOCAL = { local: { path: '/mnt/disk' } };
const HOST_PATH = { hostPath: { path: '/data' } };
const CSI = { csi: { driver: 'example.com' } };
const PVC_MOUNT = { name: 'data', persistentVolumeClaim: { claimName: 'db-data' } };
const EPHEMERAL_MOUNT = { name: 'data', ephemeral: {} };

const requireLabel = (key, value) => ({
  nodeAffinity: { required: { nodeSelectorTerms: [{ matchExpressions: [{ key, operator: 'In', values: [value] }] }] } },
});
const createPersistentVolume = (spec, phase = 'Bound') => ({
  metadata: { name: 'pv' },
  spec: { claimRef: { namespace: 'shop', name: 'db-data' }, ...spec },
  status: { phase },
});

function listLocalVolumes(spec, podVolumes, namespace = 'shop') {
  const volumes = [convertBoundVolume(createPersistentVolume(spec))].filter((volume) => mayBeLocalTo(volume, NODE));
  const pod = convertPod({ metadata: { namespace, name: 'db' }, spec: { containers: [], volumes: podVolumes } });
  return selectPersistentData(volumes, [pod]).map(({ name }) => name);
}

test.each([
  ['a mounted local volume', { ...LOCAL, ...requireLabel(HOSTNAME, 'host-a') }, [PVC_MOUNT]],
  ['a local volume that no pod mounts', { ...LOCAL, ...requireLabel(HOSTNAME, 'host-a') }, []],
  ['a local volume with zone affinity', { ...LOCAL, ...requireLabel(ZONE, 'us-east-1a') }, []],
  ['a hostPath volume with node affinity', { ...HOST_PATH, ...requireLabel(HOSTNAME, 'host-a') }, []],
  ['a mounted hostPath volume without node affinity', HOST_PATH, [PVC_MOUNT]],
  ['a CSI volume whose topology is the instance ID', { ...CSI, ...requireLabel(CSI_KEY, 'i-0a') }, []],
])('finds persistent data in %s', (_, spec, podVolumes) => {
  expect(listLocalVolumes(spec, podVolumes)).toEqual(['pv']);
});

test.each([
  ['a local volume of another node', { ...LOCAL, ...requireLabel(HOSTNAME, 'host-b') }, []],
  ['a hostPath volume without node affinity that no pod of the node mounts', HOST_PATH, []],
  ['a hostPath volume whose PVC name is mounted in another namespace', HOST_PATH, [PVC_MOUNT], 'blog'],
  ['a generic ephemeral volume on a local disk', { ...LOCAL, ...requireLabel(HOSTNAME, 'host-a') }, [EPHEMERAL_MOUNT]],
  ['a zonal CSI volume', { ...CSI, ...requireLabel(ZONE, 'us-east-1a') }, [PVC_MOUNT]],
  ['a CSI volume without node affinity', CSI, [PVC_MOUNT]],
])('finds no persistent data in %s', (_, ...volumeAndPod) => {
  expect(listLocalVolumes(...volumeAndPod)).toEqual([]);
});

test.each([
  ['Available', 'Retain', false],
  ['Released', 'Delete', false],
  ['Released', 'Retain', true],
])('a PersistentVolume in the phase %s with the reclaim policy %s holds data: %s', (phase, policy, expected) => {
  const volume = createPersistentVolume({ ...LOCAL, persistentVolumeReclaimPolicy: policy }, phase);

  expect(convertBoundVolume(volume) !== undefined).toBe(expected);
});
