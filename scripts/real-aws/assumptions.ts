import { getErrorMessage } from '../../functions/api/errors.ts';

/** Listed in execution order. docs/real-aws.md documents the same names. */
export const ASSUMPTIONS = {
  deploy: 'CloudFormation creates the stack, and its custom resource responds',
  enrol: "EKS accepts the function's token through the access entry, and IAM allows PutLifecycleHook",
  nested: "a rollout can start a child execution, wait for it and read the child's output",
  event: 'the lifecycle event starts a drain within 20 s',
  surge: 'the ClusterRole and the admission policies allow a cordon, a surge and an eviction',
  complete: 'CompleteLifecycleAction accepts an instance ID with no token',
  'no-action': 'a second CompleteLifecycleAction fails with "No active Lifecycle Action"',
  status: "a running drain's state can be read from its execution history",
  hold: 'the instance remains in Terminating:Wait while a PDB blocks eviction',
  orders: 'a running drain reads an operator command from the tags of a terminating instance',
  force: 'the blocked pod is force-deleted at the deadline, and reported as forced',
  destroy: 'stack deletion completes, and removes the lifecycle hook',
  'no-hook': 'a heartbeat for a deleted lifecycle hook fails with an error that Spillway recognizes',
};

export type AssumptionName = keyof typeof ASSUMPTIONS;

type CheckResult = { status: 'held' } | { status: 'BROKEN'; errorMessage: string };

/** Records one result per assumption. A check that `abortSignal` interrupts is reported as unchecked. */
export function createAssumptionChecker(abortSignal: AbortSignal) {
  const results = new Map<string, CheckResult>();
  return {
    /** Returns whether the assumption held, which is the case if `verify` resolves. */
    async checkAssumption(name: AssumptionName, verify: () => Promise<unknown>): Promise<boolean> {
      abortSignal.throwIfAborted();
      console.error(`Checking that ${ASSUMPTIONS[name]}`);
      try {
        await verify();
        results.set(name, { status: 'held' });
        return true;
      } catch (error) {
        abortSignal.throwIfAborted();
        results.set(name, { status: 'BROKEN', errorMessage: getErrorMessage(error) });
        return false;
      }
    },
    hasPassedAllChecks: () => Object.keys(ASSUMPTIONS).every((name) => results.get(name)?.status === 'held'),
    formatResults: () =>
      Object.entries(ASSUMPTIONS).flatMap(([name, description]) => {
        const result = results.get(name);
        const line = `${(result?.status ?? 'unchecked').padEnd(9)}  ${name.padEnd(9)}  ${description}`;
        return result?.status === 'BROKEN' ? [line, result.errorMessage.replaceAll(/^/gm, '    ')] : [line];
      }),
  };
}

export type CheckAssumption = ReturnType<typeof createAssumptionChecker>['checkAssumption'];
