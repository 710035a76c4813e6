// Uncached reads of the cluster, for a test's assertions.
import { ignoreStatus } from './api.ts';
import { getNamespacedName } from './pod-state.ts';

function formatSpillwayMetadata(subject, { metadata, spec }) {
  const entriesByType = {
    label: Object.entries(metadata.labels ?? {}),
    annotation: Object.entries(metadata.annotations ?? {}),
    taint: (spec.taints ?? []).map(({ key, value = '', effect }) => [key, `${value}:${effect}`]),
  };
  return Object.entries(entriesByType).flatMap(([fieldType, entries]) =>
    entries
      .filter(([key]) => key.startsWith('spillway/'))
      .map(([key, value]) => `${subject} ${fieldType} ${key}=${value}`),
  );
}

export function createQueries(api) {
  function listPods({ node, app, namespace } = {}) {
    const query = new URLSearchParams({
      ...(node && { fieldSelector: `spec.nodeName=${node}` }),
      ...(app && { labelSelector: `app=${app}` }),
    });
    return api.list(`/api/v1${namespace ? `/namespaces/${namespace}` : ''}/pods?${query}`);
  }

  return {
    listPods,
    /** The Node, or undefined if there is none. */
    getNode: (name) => api.get(`/api/v1/nodes/${name}`).catch(ignoreStatus(404)),
    listEvents: () => api.list('/api/v1/events'),
    /** Every `spillway/…` label, annotation and taint, such as `node a label spillway/x=1`. */
    listSpillwayMetadata: async () => [
      ...(await api.list('/api/v1/nodes')).flatMap((node) =>
        formatSpillwayMetadata(`node ${node.metadata.name}`, node),
      ),
      ...(await listPods()).flatMap((pod) => formatSpillwayMetadata(`pod ${getNamespacedName(pod)}`, pod)),
    ],
  };
}
