import type { Outcome, PodRecord } from '../api/reports.ts';
import { formatCount } from './text.ts';

export const describeDrainStart = (cause: string) => `Spillway is draining the node (${cause})`;

export const describeDrainEnd = (outcome: Outcome, podCount: number) =>
  `The drain ended ${outcome}: ${formatCount(podCount, 'pod')} evicted`;

export const describeForcedPod = ({ pod, message }: PodRecord) =>
  `${pod} was removed at its force-delete time (${message})`;
