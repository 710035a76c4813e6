// A Kubernetes client on plain JSON. It shares no code with the product, so that the two cannot have the same bug.
import { createInterface } from 'node:readline';
import { Pool } from 'undici';
import { parseAllDocuments } from 'yaml';

/** Swallows the given status codes: `await api.get(path).catch(ignoring(404))`. */
export const ignoreStatus =
  (...codes) =>
  (error) => {
    if (!codes.includes(error.status)) throw error;
  };

export const getPodPath = ({ metadata }) => `/api/v1/namespaces/${metadata.namespace}/pods/${metadata.name}`;

export function createApiClient({ endpoint, ca, token }) {
  const pool = new Pool(endpoint, { connect: { ca }, allowH2: false, connections: 24, bodyTimeout: 0 });
  const discovery = new Map();

  async function sendRequest(method, path, body?, contentType = 'application/json') {
    const headers = { authorization: `Bearer ${token}`, 'content-type': contentType };
    const response = await pool.request({ method, path, headers, body: body && JSON.stringify(body) });
    if (response.statusCode < 300) return response;
    const message = `${method} ${path} returned ${response.statusCode}: ${await response.body.text()}`;
    throw Object.assign(new Error(message), { status: response.statusCode });
  }

  async function fetchBody(...args) {
    const { headers, body } = await sendRequest(...args);
    return headers['content-type']?.includes('json') ? body.json() : body.text();
  }

  async function getPath({ apiVersion, kind, metadata }) {
    const root = apiVersion === 'v1' ? '/api/v1' : `/apis/${apiVersion}`;
    const findResource = () => discovery.get(root)?.find((item) => item.kind === kind && !item.name.includes('/'));
    if (!findResource()) discovery.set(root, (await fetchBody('GET', root)).resources);
    const resource = findResource();
    if (!resource) throw new Error(`The cluster serves no ${kind} in ${apiVersion}`);
    const scope = resource.namespaced ? `/namespaces/${metadata.namespace ?? 'default'}` : '';
    return `${root}${scope}/${resource.name}/${metadata.name}`;
  }

  async function applyOne(manifest) {
    const path = `${await getPath(manifest)}?fieldManager=testenv&force=true`;
    const sendPatch = () => fetchBody('PATCH', path, manifest, 'application/apply-patch+yaml');
    const applied = await sendPatch().catch(ignoreStatus(404));
    if (applied) return applied;
    await fetchBody('POST', '/api/v1/namespaces', { metadata: { name: manifest.metadata.namespace } }).catch(
      ignoreStatus(409),
    );
    return sendPatch();
  }

  return {
    getPath,
    get: (path) => fetchBody('GET', path),
    list: async (path) => (await fetchBody('GET', path)).items,
    post: (path, body) => fetchBody('POST', path, body),
    patch: (path, patch) => fetchBody('PATCH', path, patch, 'application/merge-patch+json'),
    strategicPatch: (path, patch) => fetchBody('PATCH', path, patch, 'application/strategic-merge-patch+json'),
    delete: (path, options?) => fetchBody('DELETE', path, options),

    /** Server-side apply, in order, of YAML text, an object or nested lists of objects. Creates missing namespaces. */
    async apply(input) {
      const manifests = typeof input === 'string' ? parseAllDocuments(input).map((item) => item.toJS()) : [input];
      const applied = [];
      for (const manifest of manifests.flat(Infinity).filter(Boolean)) applied.push(await applyOne(manifest));
      return applied;
    },

    async *watch(path, resourceVersion) {
      const query = `watch=true&allowWatchBookmarks=true&timeoutSeconds=86400&resourceVersion=${resourceVersion}`;
      const { body } = await sendRequest('GET', `${path}?${query}`);
      for await (const line of createInterface({ input: body })) yield JSON.parse(line);
    },

    get closed() {
      return pool.destroyed;
    },
    close: () => pool.destroy(),
  };
}
