// Simulates the CSI attacher and the kubelet's mounts, for the real attach-detach controller.
import { setTimeout as sleep } from 'node:timers/promises';
import { ignoreStatus } from './api.ts';
import { startInformer } from './informer.ts';

const ATTACHMENTS = '/apis/storage.k8s.io/v1/volumeattachments';

export async function simulateVolumes(api) {
  const attachments = await startInformer(api, ATTACHMENTS);
  const detachingUids = new Set();
  const mounts = new Map();
  let lastStatusUpdate = Promise.resolve();

  async function attachVolume({ metadata }) {
    await api.patch(`${ATTACHMENTS}/${metadata.name}`, { metadata: { finalizers: ['testenv/attacher'] } });
    await api.patch(`${ATTACHMENTS}/${metadata.name}/status`, { status: { attached: true } });
  }

  async function detachVolume({ metadata: { name, uid }, spec }) {
    if (detachingUids.has(uid)) return;
    detachingUids.add(uid);
    const volume = await api
      .get(`/api/v1/persistentvolumes/${spec.source.persistentVolumeName}`)
      .catch(ignoreStatus(404));
    await sleep(Number(volume?.metadata.annotations?.['testenv/detach-ms'] ?? 0), undefined, { ref: false });
    await api.patch(`${ATTACHMENTS}/${name}`, { metadata: { uid, finalizers: null } });
  }

  attachments.subscribe((type, attachment) => {
    const isDetaching = type === 'MODIFIED' && attachment.metadata.deletionTimestamp;
    if (type !== 'ADDED' && !isDetaching) return;
    (isDetaching ? detachVolume : attachVolume)(attachment)
      .catch(ignoreStatus(404, 409, 422))
      .catch((error) => api.closed || console.error('The simulated CSI attacher failed:', error));
  });

  async function listCsiVolumeNames({ metadata, spec }) {
    const names = [];
    for (const { persistentVolumeClaim } of spec.volumes ?? []) {
      if (!persistentVolumeClaim) continue;
      const pvcsPath = `/api/v1/namespaces/${metadata.namespace}/persistentvolumeclaims`;
      const pvc = await api.get(`${pvcsPath}/${persistentVolumeClaim.claimName}`);
      const { csi } = (await api.get(`/api/v1/persistentvolumes/${pvc.spec.volumeName}`)).spec;
      if (csi) names.push(`kubernetes.io/csi/${csi.driver}^${csi.volumeHandle}`);
    }
    return names;
  }

  // Status updates are serialized, so that an older list cannot overwrite a newer one.
  function reportInUse(node) {
    const updateStatus = () => {
      const inUse = new Set(mounts.values().flatMap((mount) => (mount.node === node ? mount.names : [])));
      return api
        .patch(`/api/v1/nodes/${node}/status`, { status: { volumesInUse: [...inUse] } })
        .catch(ignoreStatus(404));
    };
    lastStatusUpdate = lastStatusUpdate.then(updateStatus, updateStatus);
    return lastStatusUpdate;
  }

  return {
    /** Resolves once the pod's volumes are attached to its node. A ReadWriteOnce volume must first detach elsewhere. */
    async mount(pod, signal) {
      const names = await listCsiVolumeNames(pod);
      if (names.length === 0) return;
      signal.throwIfAborted();
      const node = pod.spec.nodeName;
      mounts.set(pod.metadata.uid, { node, names });
      await reportInUse(node);
      for (;;) {
        const { volumesAttached = [] } = (await api.get(`/api/v1/nodes/${node}`)).status;
        if (names.every((name) => volumesAttached.some((volume) => volume.name === name))) return;
        await sleep(100, undefined, { signal });
      }
    },
    async unmount(pod) {
      if (mounts.delete(pod.metadata.uid)) await reportInUse(pod.spec.nodeName);
    },
    clearMounts(node) {
      for (const [uid, mount] of mounts) if (mount.node === node) mounts.delete(uid);
    },
  };
}
