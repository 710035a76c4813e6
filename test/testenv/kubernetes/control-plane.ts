// The real etcd, API server, controller manager and scheduler, on loopback.
import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createIsolatedEnv, reservePort, startProcess, waitUntil } from '../processes.ts';
import { createApiClient } from './api.ts';
import { writeKubeconfig } from './identities.ts';

const CONTROLLERS = [
  'daemonset',
  'deployment',
  'disruption',
  'endpointslice',
  'garbage-collector',
  'horizontal-pod-autoscaler',
  'job',
  'namespace',
  'node-lifecycle',
  'persistentvolume-attach-detach',
  'persistentvolume-binder',
  'persistentvolume-protection',
  'persistentvolumeclaim-protection',
  'pod-garbage-collector',
  'replicaset',
  'replicationcontroller',
  'resourcequota',
  'serviceaccount',
  'statefulset',
  'taint-eviction',
].map((name) => `${name}-controller`);

// The user `testenv` is the controllers and simulators. Other users are audited: removals with the request body, and
// node and pod updates with the response body too.
const AUDIT_POLICY = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  omitStages: ['RequestReceived'],
  rules: [
    { level: 'None', users: ['testenv', 'system:apiserver'] },
    { level: 'RequestResponse', verbs: ['patch', 'update'], resources: [{ group: '', resources: ['nodes', 'pods'] }] },
    { level: 'Request', resources: [{ group: '', resources: ['pods', 'pods/eviction'] }] },
    { level: 'Metadata' },
  ],
};

const toFlags = (options) => Object.entries(options).map(([name, value]) => `--${name}=${value}`);

export async function startControlPlane(clusterOptions) {
  const { directory, authority, port, tokenWebhookUrl, nodeGraceSeconds, enforcesOwnerReferences } = clusterOptions;
  const endpoint = `https://127.0.0.1:${port}`;
  const tokens = { admin: randomUUID(), testenv: randomUUID() };
  const auditLog = join(directory, 'audit.log');
  const { caData } = authority;
  const processes = [];
  const crashes = [];

  function writeFile(name, content) {
    writeFileSync(join(directory, name), content);
    return join(directory, name);
  }

  function startComponent(command, options) {
    const logFile = join(directory, `${command}.log`);
    // A high GOGC trades memory for CPU, since several clusters run at once. Older etcd releases need
    // ETCD_UNSUPPORTED_ARCH on Arm.
    const env = createIsolatedEnv({ GOGC: '600', ...(process.arch === 'arm64' && { ETCD_UNSUPPORTED_ARCH: 'arm64' }) });
    const child = startProcess(command, toFlags(options), { env, logFile });
    processes.push(child);
    child.exited.then(
      (code) => crashes.push(`${command} exited with ${code}:\n${readFileSync(logFile, 'utf8').slice(-2000)}`),
      (error) => crashes.push(`${error.message}. Run scripts/setup to install it.`),
    );
  }

  async function waitForStartup(description, probe) {
    await waitUntil(description, async () => crashes.length > 0 || (await probe()), {
      timeoutMs: 180_000,
      intervalMs: 100,
    });
    if (crashes.length > 0) throw new Error(crashes.join('\n'));
  }

  const etcdUrl = `http://127.0.0.1:${await reservePort()}`;
  const peerUrl = `http://127.0.0.1:${await reservePort()}`;
  startComponent('etcd', {
    'data-dir': join(directory, 'etcd'),
    'listen-client-urls': etcdUrl,
    'advertise-client-urls': etcdUrl,
    'listen-peer-urls': peerUrl,
    'initial-advertise-peer-urls': peerUrl,
    'initial-cluster': `default=${peerUrl}`,
    'unsafe-no-fsync': true,
  });

  const signingKey = generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey;
  const signingKeyFile = writeFile('service-account.key', signingKey.export({ type: 'sec1', format: 'pem' }));
  const tokenRows = Object.entries(tokens).map(([user, token]) => `${token},${user},${user},system:masters\n`);
  startComponent('kube-apiserver', {
    'etcd-servers': etcdUrl,
    'bind-address': '127.0.0.1',
    'advertise-address': '127.0.0.1',
    'secure-port': port,
    'endpoint-reconciler-type': 'none',
    'service-cluster-ip-range': '10.96.0.0/16',
    'tls-cert-file': authority.server.certFile,
    'tls-private-key-file': authority.server.keyFile,
    'client-ca-file': authority.root.certFile,
    'service-account-issuer': endpoint,
    'service-account-key-file': signingKeyFile,
    'service-account-signing-key-file': signingKeyFile,
    'token-auth-file': writeFile('tokens.csv', tokenRows.join('')),
    'authentication-token-webhook-config-file': writeKubeconfig(directory, {
      server: tokenWebhookUrl,
      caData,
      credentials: {},
    }),
    'authentication-token-webhook-version': 'v1',
    'authentication-token-webhook-cache-ttl': '0s',
    'authorization-mode': 'RBAC',
    // Both would make every new namespace or node wait for a controller before it can take pods.
    'disable-admission-plugins': 'ServiceAccount,TaintNodesByCondition',
    // OpenShift enables it, and it restricts the owner reference of a surge patch.
    ...(enforcesOwnerReferences && { 'enable-admission-plugins': 'OwnerReferencesPermissionEnforcement' }),
    'audit-policy-file': writeFile('audit-policy.json', JSON.stringify(AUDIT_POLICY)),
    'audit-log-path': auditLog,
    'audit-log-maxsize': 10_000,
    'delete-collection-workers': 8,
    profiling: false,
  });

  const connectAs = (user) => createApiClient({ endpoint, ca: authority.root.cert, token: tokens[user] });
  const createKubeconfig = (user) =>
    writeKubeconfig(directory, { server: endpoint, caData, credentials: { token: tokens[user] } });
  const stop = () => Promise.allSettled(processes.map((child) => child.stop()));

  const api = connectAs('testenv');
  try {
    await waitForStartup('the API server', () => api.get('/readyz'));
    const clientFlags = {
      kubeconfig: createKubeconfig('testenv'),
      'secure-port': 0,
      'leader-elect': false,
      'kube-api-qps': 2000,
      'kube-api-burst': 4000,
    };
    startComponent('kube-scheduler', clientFlags);
    startComponent('kube-controller-manager', {
      ...clientFlags,
      controllers: CONTROLLERS.join(','),
      'node-monitor-grace-period': `${nodeGraceSeconds}s`,
      'pvclaimbinder-sync-period': '2s',
    });

    // Neither serves a health check here, so wait for each to process an object.
    const pods = '/api/v1/namespaces/default/pods';
    await api.post(pods, { metadata: { name: 'probe' }, spec: { containers: [{ name: 'main', image: 'none' }] } });
    await waitForStartup('the scheduler', async () => (await api.get(`${pods}/probe`)).status.conditions);
    await api.delete(`${pods}/probe`);
    await waitForStartup('the controllers', () => api.get('/api/v1/namespaces/default/serviceaccounts/default'));
  } catch (error) {
    await stop();
    throw error;
  } finally {
    await api.close();
  }

  return { auditLog, adminKubeconfig: createKubeconfig('admin'), connectAs, stop };
}
