import { attempt } from 'es-toolkit';
import * as z from 'zod';
import { createCodec } from './key-map.ts';
import { timestampSchema } from './timestamp.ts';

/** Holds the `pod-template-hash` label of a surged pod. */
export const SURGED_ANNOTATION = 'spillway/surged';
export const SURGE_RESERVATION_ANNOTATION = 'spillway/surge-claim';

// Users set these, as annotations or as labels.
export const DRAIN_ANNOTATION = 'spillway/drain';
export const SURGE_ANNOTATION = 'spillway/surge';
export const CLUSTER_API_DRAIN_ANNOTATION = 'cluster.x-k8s.io/drain';
export const DO_NOT_DISRUPT_ANNOTATION = 'karpenter.sh/do-not-disrupt';
/** The name of `karpenter.sh/do-not-disrupt` before Karpenter 0.32. */
export const DO_NOT_EVICT_ANNOTATION = 'karpenter.sh/do-not-evict';
export const ENABLE_DS_EVICTION_ANNOTATION = 'cluster-autoscaler.kubernetes.io/enable-ds-eviction';
export const DAEMON_SET_POD_ANNOTATION = 'cluster-autoscaler.kubernetes.io/daemonset-pod';
export const SAFE_TO_EVICT_ANNOTATION = 'cluster-autoscaler.kubernetes.io/safe-to-evict';
export const SAFE_TO_EVICT_VOLUMES_ANNOTATION = 'cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes';

export const USER_ANNOTATIONS = [
  DRAIN_ANNOTATION,
  SURGE_ANNOTATION,
  CLUSTER_API_DRAIN_ANNOTATION,
  DO_NOT_DISRUPT_ANNOTATION,
  DO_NOT_EVICT_ANNOTATION,
  ENABLE_DS_EVICTION_ANNOTATION,
  DAEMON_SET_POD_ANNOTATION,
  SAFE_TO_EVICT_ANNOTATION,
  SAFE_TO_EVICT_VOLUMES_ANNOTATION,
];

const reservationSchema = z.object({
  createdAt: timestampSchema,
  expiresAt: timestampSchema,
  /** Short UIDs of the replicas that were already unavailable, and so are not the replacement. */
  unavailablePodUids: z.array(z.string()),
});

/** A drain's intent to surge a pod. Other drains count it against `maxSurge`. */
export type SurgeReservation = z.output<typeof reservationSchema>;

const codec = createCodec<SurgeReservation>({
  createdAt: 'at',
  expiresAt: 'expires',
  unavailablePodUids: 'unavailable',
});

/** An invalid annotation parses as an expired reservation, so that restoring the node removes it. */
export const parseSurgeReservation = (annotation: string): SurgeReservation =>
  attempt(() => reservationSchema.parse(codec.decode(JSON.parse(annotation))))[1] ?? {
    createdAt: 0,
    expiresAt: 0,
    unavailablePodUids: [],
  };

export const formatSurgeReservation = (reservation: SurgeReservation) => JSON.stringify(codec.encode(reservation));
