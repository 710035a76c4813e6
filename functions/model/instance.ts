import type { Tags } from '../api/tags.ts';

/** `stopping` includes shutting-down, `stopped` includes terminated, and `running` includes pending. */
export type PowerState = 'running' | 'stopping' | 'stopped';

/** An EC2 instance. */
export interface Instance {
  id: string;
  powerState: PowerState;
  dnsName?: string;
  launchedAt: number;
  groupName?: string;
  tags: Tags;
}

export interface ScheduledEvent {
  instanceId: string;
  code: string;
  notBefore: number;
  notAfter?: number;
}

/** After any other event the instance returns with its instance store data, which a termination would delete. */
export const endsInstance = ({ code }: ScheduledEvent) => code === 'instance-retirement' || code === 'instance-stop';

export const isPoweredDown = (powerState?: PowerState) => powerState === 'stopping' || powerState === 'stopped';
