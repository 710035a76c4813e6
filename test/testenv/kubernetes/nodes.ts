// Simulated nodes: registration, lease renewal, reboot and failure.
import { randomBytes, randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { ignoreStatus } from './api.ts';

const LEASES = '/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases';
const READY = { status: 'True', reason: 'KubeletReady', message: 'kubelet is posting ready status' };
const UNREACHABLE = { status: 'Unknown', reason: 'NodeStatusUnknown', message: 'Kubelet stopped posting node status.' };

function buildReadyCondition(state) {
  const now = new Date().toISOString();
  return { type: 'Ready', ...state, lastHeartbeatTime: now, lastTransitionTime: now };
}

function buildNode(name, options) {
  const {
    zone = 'us-east-1a',
    instanceId = `i-${randomBytes(9).toString('hex').slice(1)}`,
    providerID = `aws:///${zone}/${instanceId}`,
    labels,
    taints,
    unschedulable,
  } = options;
  const capacity = { cpu: '64', memory: '256Gi', pods: '1000', ...options.capacity };
  return {
    metadata: {
      name,
      labels: {
        'kubernetes.io/hostname': name,
        'kubernetes.io/os': 'linux',
        'topology.kubernetes.io/zone': zone,
        ...labels,
      },
      annotations: { 'volumes.kubernetes.io/controller-managed-attach-detach': 'true' },
    },
    spec: { providerID, taints, unschedulable },
    status: {
      capacity,
      allocatable: capacity,
      conditions: [buildReadyCondition(READY)],
      nodeInfo: { bootID: randomUUID() },
    },
  };
}

export function simulateNodes({ api, kubelets, volumes, nodeGraceSeconds }) {
  const nodes = new Map();

  function getNodeState(name) {
    if (!nodes.has(name)) throw new Error(`The test environment has no node named ${name}`);
    return nodes.get(name);
  }

  async function renewLease(name) {
    const spec = { holderIdentity: name, renewTime: new Date().toISOString().replace('Z', '000Z') };
    const renewed = await api.patch(`${LEASES}/${name}`, { spec }).catch(ignoreStatus(404));
    if (!renewed) await api.post(LEASES, { metadata: { name }, spec });
  }

  async function startKubelet(name) {
    clearInterval(getNodeState(name).heartbeat);
    // A failed renewal is retried at the next interval, as on a real node.
    getNodeState(name).heartbeat = setInterval(() => renewLease(name).catch(() => {}), (nodeGraceSeconds * 1000) / 5);
    kubelets.start(name);
    await renewLease(name);
  }

  function stopKubelet(name) {
    clearInterval(getNodeState(name).heartbeat);
    kubelets.stop(name);
  }

  function discardNode(name) {
    stopKubelet(name);
    volumes.clearMounts(name);
    nodes.delete(name);
  }

  const reportStatus = (name, state, extraStatus?) =>
    api
      .strategicPatch(`/api/v1/nodes/${name}/status`, {
        status: { conditions: [buildReadyCondition(state)], ...extraStatus },
      })
      .catch(ignoreStatus(404));

  async function addNode(name, options = {}) {
    const node = await api.post('/api/v1/nodes', buildNode(name, options));
    nodes.set(name, {});
    await startKubelet(name);
    return node;
  }

  /** With `markNotReady`, also sets the status that the node controller would set after its grace period. */
  async function killKubelet(name, { markNotReady = true } = {}) {
    stopKubelet(name);
    if (!markNotReady) return;
    await reportStatus(name, UNREACHABLE);
    await kubelets.markPodsUnready(name);
  }

  async function startNode(name) {
    await reportStatus(name, READY, { nodeInfo: { bootID: randomUUID() } });
    await startKubelet(name);
  }

  /**
   * Resolves when the reboot is complete. `readyBeforeReboot` is how many milliseconds the node keeps
   * reporting Ready under its old boot ID; `true` means two seconds.
   */
  async function rebootNode(name, { readyBeforeReboot = 0, downMs = 500, neverReturns = false } = {}) {
    const nodeState = getNodeState(name);
    const stillExists = () => nodes.get(name) === nodeState;
    await sleep(readyBeforeReboot === true ? 2000 : Number(readyBeforeReboot));
    if (stillExists()) await killKubelet(name);
    if (neverReturns) return;
    await sleep(downMs);
    if (stillExists()) await startNode(name);
  }

  async function removeNode(name) {
    if (nodes.has(name)) discardNode(name);
    await api.delete(`/api/v1/nodes/${name}`).catch(ignoreStatus(404));
    await api.delete(`${LEASES}/${name}`).catch(ignoreStatus(404));
    await kubelets.clearPods(name);
  }

  return {
    controls: {
      hasKubelet: (name) => nodes.has(name),
      addNode,
      killKubelet,
      rebootNode,
      stopNode: (name) => killKubelet(name),
      startNode,
      removeNode,
    },
    stopAll() {
      for (const name of nodes.keys()) discardNode(name);
    },
  };
}
