// A real Kubernetes control plane with simulated kubelets, and the operations that tests run on it.
import { rm } from 'node:fs/promises';
import { createTempDirectory, reservePort, runCommand } from '../processes.ts';
import { createAdmission } from './admission.ts';
import { createCertificateAuthority } from './certificates.ts';
import { startControlPlane } from './control-plane.ts';
import { createIdentities } from './identities.ts';
import { startInformer } from './informer.ts';
import { simulateKubelets } from './kubelets.ts';
import { simulateNodes } from './nodes.ts';
import { startObserver } from './observer.ts';
import { createPlacement } from './placement.ts';
import { startProxy } from './proxy.ts';
import { createQueries } from './queries.ts';
import { emptyCluster } from './reset.ts';
import { simulateVolumes } from './volumes.ts';
import { startWebhookServer } from './webhook-server.ts';

/**
 * `authenticate(token)` returns `{ username, groups }` for tokens that the test environment did not issue.
 * `nodeGraceSeconds` is the node-monitor-grace-period. Nodes renew their lease five times in that period.
 */
export async function startCluster({ authenticate, nodeGraceSeconds = 50, enforcesOwnerReferences = true } = {}) {
  const directory = createTempDirectory('cluster');
  const authority = createCertificateAuthority(directory);
  const { caData } = authority;
  const port = await reservePort();
  const endpoint = `https://127.0.0.1:${port}`;
  const identities = createIdentities({ directory, authority, endpoint, authenticate });
  const webhookServer = await startWebhookServer(authority.server);
  const tokenWebhookUrl = webhookServer.serve(identities.reviewToken);
  const controlPlane = await startControlPlane({
    directory,
    authority,
    port,
    tokenWebhookUrl,
    nodeGraceSeconds,
    enforcesOwnerReferences,
  }).catch((error) => {
    webhookServer.close();
    throw error;
  });

  // Tests act as `admin`, who is audited. The simulators have connections of their own, and are not.
  const admin = controlPlane.connectAs('admin');
  const api = controlPlane.connectAs('testenv');
  const pods = await startInformer(api, '/api/v1/pods');
  const volumes = await simulateVolumes(api);
  const kubelets = simulateKubelets({ api, pods, volumes });
  const nodes = simulateNodes({ api, kubelets, volumes, nodeGraceSeconds });
  const admission = createAdmission({ api, webhookServer, caData });

  const observerClients = [];
  const proxies = [];
  const closeAll = (closables) => Promise.all(closables.splice(0).map((closable) => closable.close()));

  const adminOperations = {
    ...createQueries(admin),
    apply: admin.apply,
    runKubectl: (args, options?) =>
      runCommand('kubectl', ['--kubeconfig', controlPlane.adminKubeconfig, ...args], options),
  };

  return {
    endpoint,
    caData,
    authority,
    auditLog: controlPlane.auditLog,
    issueToken: identities.issueToken,
    adminKubeconfig: controlPlane.adminKubeconfig,
    createKubeconfig: identities.createKubeconfig,
    api: { ...admin, ...adminOperations },
    ...adminOperations,
    ...nodes.controls,
    placeWorkloads: createPlacement({ api, admission, pods }),
    addValidatingWebhook: admission.validate,
    addMutatingWebhook: admission.mutatePods,

    async startProxy() {
      const proxy = await startProxy({ endpoint, authority, identities });
      proxies.push(proxy);
      return proxy;
    },

    startObserver(options?) {
      const client = controlPlane.connectAs('testenv');
      observerClients.push(client);
      return startObserver(
        { api: client, pods, auditLog: controlPlane.auditLog, stopTimes: kubelets.stopTimes },
        options,
      );
    },

    async reset() {
      nodes.stopAll();
      await closeAll(observerClients);
      await admission.removeAll();
      await emptyCluster(api);
      kubelets.reset();
      await pods.waitForSync();
    },

    async stop() {
      nodes.stopAll();
      await closeAll([...observerClients, ...proxies, admin, api, webhookServer]);
      await controlPlane.stop();
      await rm(directory, { recursive: true, force: true });
    },
  };
}
