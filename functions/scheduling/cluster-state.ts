import type { UnknownCause } from '../api/placement.ts';
import type { Node } from '../model/node.ts';
import type { BoundPod, ReplicaTraits } from '../model/scheduling.ts';
import type { Labels } from '../model/selector.ts';
import { addRequests, listSchedulingTaints, type NodeInfo } from './node-info.ts';

export interface Binding {
  pod: BoundPod;
  nodeInfo: NodeInfo;
}

export interface ClusterContents {
  /** Every node: a cordoned one is still a topology domain, and its pods still count. */
  nodes: Node[];
  /** Every pod that has a node and has not finished. */
  pods: { pod: BoundPod; nodeName: string; name?: string; traits?: ReplicaTraits }[];
  /** By namespace name. Undefined if the namespaces were not read. */
  namespaceLabels?: ReadonlyMap<string, Labels>;
  /** Why the lists are incomplete. */
  unknownCause?: UnknownCause;
}

/** The scheduler's view of a cluster, indexed for the filters. */
export class ClusterState {
  readonly nodeInfos: NodeInfo[];
  /** The pods as they were read. */
  readonly initialPods: ClusterContents['pods'];
  readonly namespaceLabels: ClusterContents['namespaceLabels'];
  readonly unknownCause: ClusterContents['unknownCause'];
  readonly bindingsByNamespace = new Map<string, Set<Binding>>();
  /** The pods that have required anti-affinity terms. */
  readonly antiAffinityBindings = new Set<Binding>();
  /** Where the next search for feasible nodes starts. */
  startIndex = 0;
  readonly #nodeInfosByName: Map<string, NodeInfo>;
  readonly #bindingsByUid = new Map<string, Binding>();
  #undoLog: (() => void)[] | undefined;

  constructor({ nodes, pods, namespaceLabels, unknownCause }: ClusterContents) {
    this.nodeInfos = nodes.map((node) => ({
      node,
      taints: listSchedulingTaints(node),
      pods: new Set(),
      requested: {},
    }));
    this.#nodeInfosByName = new Map(this.nodeInfos.map((nodeInfo) => [nodeInfo.node.name, nodeInfo]));
    this.initialPods = pods;
    this.namespaceLabels = namespaceLabels;
    this.unknownCause = unknownCause;
    for (const { pod, nodeName } of pods) this.bindPod(pod, nodeName);
  }

  /** Replaces any pod with the same UID. A pod on a node that does not exist is ignored. */
  bindPod(pod: BoundPod, nodeName: string): void {
    this.removePod(pod.uid);
    const nodeInfo = this.#nodeInfosByName.get(nodeName);
    if (!nodeInfo) return;
    const binding = { pod, nodeInfo };
    this.#bindingsByUid.set(pod.uid, binding);
    this.bindingsByNamespace.getOrInsertComputed(pod.namespace, () => new Set()).add(binding);
    if (pod.podAntiAffinityTerms.length > 0) this.antiAffinityBindings.add(binding);
    nodeInfo.pods.add(pod);
    addRequests(nodeInfo.requested, pod);
    this.#undoLog?.push(() => this.removePod(pod.uid));
  }

  hasPod(uid: string): boolean {
    return this.#bindingsByUid.has(uid);
  }

  removePod(uid: string): void {
    const binding = this.#bindingsByUid.get(uid);
    if (!binding) return;
    const { pod, nodeInfo } = binding;
    this.#bindingsByUid.delete(uid);
    this.bindingsByNamespace.get(pod.namespace)?.delete(binding);
    this.antiAffinityBindings.delete(binding);
    nodeInfo.pods.delete(pod);
    addRequests(nodeInfo.requested, pod, -1);
    this.#undoLog?.push(() => this.bindPod(pod, nodeInfo.node.name));
  }

  /** Does nothing if no pod with this UID is bound. */
  updatePod(pod: BoundPod): void {
    const binding = this.#bindingsByUid.get(pod.uid);
    if (binding) this.bindPod(pod, binding.nodeInfo.node.name);
  }

  cordonNode(nodeName: string): void {
    const nodeInfo = this.#nodeInfosByName.get(nodeName);
    if (!nodeInfo) return;
    const { node, taints } = nodeInfo;
    nodeInfo.node = { ...node, unschedulable: true };
    nodeInfo.taints = listSchedulingTaints(nodeInfo.node);
    this.#undoLog?.push(() => Object.assign(nodeInfo, { node, taints }));
  }

  /** Calls `callback` and then undoes its changes, which in a large cluster is much cheaper than a copy. */
  runAndRevert<Result>(callback: () => Result): Result {
    const [outerLog, startIndex] = [this.#undoLog, this.startIndex];
    const undoLog: (() => void)[] = [];
    this.#undoLog = undoLog;
    try {
      return callback();
    } finally {
      this.#undoLog = undefined;
      for (const undo of undoLog.toReversed()) undo();
      [this.#undoLog, this.startIndex] = [outerLog, startIndex];
    }
  }
}
