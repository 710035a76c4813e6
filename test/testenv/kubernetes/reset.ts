// Empties a cluster, which is much faster than starting one. Namespaces, CRDs, RBAC and admission policies remain.
import pMap from 'p-map';
import { ignoreStatus } from './api.ts';
import { ROLLOUT_API_VERSION } from './rollouts.ts';

// Controllers and webhooks are deleted before the objects that they create or validate.
const STAGES = [
  [
    ['/apis/admissionregistration.k8s.io/v1', 'validatingwebhookconfigurations'],
    ['/apis/admissionregistration.k8s.io/v1', 'mutatingwebhookconfigurations'],
    ['/apis/autoscaling/v2', 'horizontalpodautoscalers'],
    ['/apis/policy/v1', 'poddisruptionbudgets'],
    ['/apis/apps/v1', 'deployments'],
    ['/apis/apps/v1', 'statefulsets'],
    ['/apis/apps/v1', 'daemonsets'],
    ['/apis/batch/v1', 'jobs'],
    ['/api/v1', 'replicationcontrollers'],
    [`/apis/${ROLLOUT_API_VERSION}`, 'rollouts'],
    ['/apis/networking.k8s.io/v1', 'networkpolicies'],
    ['/api/v1', 'services'],
    ['/api/v1', 'resourcequotas'],
    ['/api/v1', 'limitranges'],
  ],
  [
    ['/apis/apps/v1', 'replicasets'],
    ['/apis/apps/v1', 'controllerrevisions'],
    ['/apis/discovery.k8s.io/v1', 'endpointslices'],
  ],
  [['/api/v1', 'pods']],
  [
    ['/api/v1', 'nodes'],
    ['/api/v1', 'configmaps'],
    ['/api/v1', 'persistentvolumeclaims'],
    ['/api/v1', 'persistentvolumes'],
    ['/apis/storage.k8s.io/v1', 'volumeattachments'],
  ],
];

const isBuiltIn = ({ metadata }) =>
  metadata.labels?.component === 'apiserver' ||
  (metadata.namespace === 'kube-system' && metadata.name.includes('apiserver'));

async function deleteCollection(api, [root, resource]) {
  // A custom resource is not served until a test creates its CRD.
  const listed = (await api.list(`${root}/${resource}`).catch(ignoreStatus(404))) ?? [];
  const objects = listed.filter((object) => !isBuiltIn(object));
  const deleteObject = async ({ metadata: { namespace, name, finalizers } }) => {
    const path = `${root}${namespace ? `/namespaces/${namespace}` : ''}/${resource}/${name}`;
    await api.delete(path, { gracePeriodSeconds: 0, propagationPolicy: 'Background' });
    if (finalizers) await api.patch(path, { metadata: { finalizers: null } });
  };
  await pMap(objects, (object) => deleteObject(object).catch(ignoreStatus(404)), { concurrency: 16 });
  return objects.length;
}

export async function emptyCluster(api) {
  // A controller may create an object while its owner is being deleted, so repeat until a pass finds nothing.
  for (let hasDeleted = true; hasDeleted;) {
    hasDeleted = false;
    for (const stage of STAGES) {
      const counts = await Promise.all(stage.map((collection) => deleteCollection(api, collection)));
      hasDeleted ||= counts.some((count) => count > 0);
    }
  }
  await api.delete('/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases');
  for (const { metadata } of await api.list('/api/v1/namespaces')) {
    await api.delete(`/api/v1/namespaces/${metadata.name}/events`);
  }
}
