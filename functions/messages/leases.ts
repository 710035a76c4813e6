import { defineProblems } from '../api/errors.ts';
import { getExecutionName } from '../api/execution-ids.ts';
import { DRAIN_STATE_ANNOTATION, type DrainLease } from '../api/node-annotation.ts';
import { sanitizeLine } from './text.ts';

/** Names the run that holds a lease. */
export const describeOwner = ({ id, action, holder }: Pick<DrainLease, 'id' | 'action' | 'holder'>) =>
  sanitizeLine(
    `${action} run ${getExecutionName(id)} (${holder ? `${holder.name}, pid ${holder.pid}` : id.startsWith('arn:') ? 'a Step Functions execution' : 'an earlier release'})`,
  );

export const describeExpiredLease = (lease: DrainLease, stepMayBeRunning: boolean) =>
  `the lease of ${describeOwner(lease)} has expired${stepMayBeRunning ? ', and its destructive step may still be running' : ''}`;

export const describeInvalidState = (cause: string) => `the annotation ${DRAIN_STATE_ANNOTATION} is invalid: ${cause}`;

export const leaseProblems = defineProblems({
  NodeOwned: (lease: DrainLease) => ({
    message: `the node is owned by ${describeOwner(lease)}`,
    remedy: 'wait for that run, which `spillway status` shows, or pass --take-over',
  }),
  StepMayBeRunning: (node: string, lease: DrainLease) => ({
    message: `the node is owned by ${describeOwner(lease)}, which has ended while its destructive step may still be running`,
    remedy: `when that step is over, run \`spillway uncordon ${node}\`, or pass --take-over`,
  }),
  CommandRunning: (lease: DrainLease) => ({
    message: `the node is owned by ${describeOwner(lease)}, which has ended while its command (pid ${Math.abs(lease.step?.commandPid ?? 0)}) may still be running`,
    remedy: 'wait for that process, or pass --take-over',
  }),
  InstanceTerminating: (instanceId: string | undefined, trigger: string) => ({
    message: `instance ${instanceId} is terminating (trigger: ${trigger}), and its drain owns the node`,
    remedy: 'let the instance terminate',
  }),
});
