import type { Policy } from '../api/policy.ts';
import { endsInstance, type ScheduledEvent } from '../model/instance.ts';

/** The policy of a drain for a scheduled reboot, which the pods that stay on the node survive. */
export const applyRebootPolicy = (policy: Policy): Policy => ({ ...policy, leavesProtectedPods: true });

export const getEventEnd = ({ notBefore, notAfter = notBefore }: ScheduledEvent) => notAfter;

/** The event, if any, for which the instance's node should now be drained in place. */
export const findDueReboot = (events: ScheduledEvent[], instanceId: string | undefined, policy: Policy, now: number) =>
  events.find(
    (event) =>
      event.instanceId === instanceId &&
      !endsInstance(event) &&
      event.notBefore - now <= policy.timeoutMs + policy.maintenanceLeadMs,
  );
