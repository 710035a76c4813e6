import assert from 'node:assert/strict';
import { MINUTE_MS } from '../../functions/api/duration.ts';
import type { CheckAssumption } from './assumptions.ts';
import type { CommandRunner } from './commands.ts';
import { NAMESPACE } from './manifests.ts';
import { type CheckTarget, STACK_NAME } from './preflight.ts';
import { checkBlockedScaleIn, checkUnblockedScaleIn } from './scale-in-checks.ts';

const HOOK_CREATION_TIMEOUT_MS = 3 * MINUTE_MS;

/** Keyed by description. Each step is registered before the change that it reverts, in case that is interrupted. */
export type CleanupSteps = Map<string, (runner: CommandRunner) => Promise<unknown>>;

const destroyStack = ({ runCdk }: CommandRunner) => runCdk('destroy', '--force');

async function applyRbac({ runSpillway, runKubectl }: CommandRunner, cleanupSteps: CleanupSteps): Promise<void> {
  const manifest = await runSpillway('rbac');
  // Existing objects may belong to another Spillway installation.
  if (await runKubectl(['get', '--ignore-not-found', '--filename=-'], manifest)) return;
  cleanupSteps.set('delete the RBAC objects', (runner) =>
    runner.runKubectl(['delete', '--ignore-not-found', '--filename=-'], manifest),
  );
  await runKubectl(['apply', '--filename=-'], manifest);
}

/** Deploys the stack, scales in twice and destroys the stack. Returns early if a prerequisite check fails. */
export async function runChecks(
  target: CheckTarget,
  runner: CommandRunner,
  checkAssumption: CheckAssumption,
  cleanupSteps: CleanupSteps,
): Promise<void> {
  const { account, group, originalSize, instanceIdsByNode } = target;
  const { MinSize: min, DesiredCapacity: desired } = originalSize;
  cleanupSteps.set(`restore the size of ${group} to min ${min}, desired ${desired}`, () =>
    account.resizeGroup(group, originalSize),
  );
  await applyRbac(runner, cleanupSteps);

  const destroyStepDescription = `destroy the stack ${STACK_NAME}`;
  cleanupSteps.set(destroyStepDescription, destroyStack);
  if (!(await checkAssumption('deploy', () => runner.runCdk('deploy', '--require-approval=never')))) return;
  let hookName = '';
  const isEnrolled = await checkAssumption('enrol', async () => {
    const getHookName = async () => (await account.listLifecycleHooks(group))[0]?.name;
    try {
      hookName = await runner.waitUntil('the lifecycle hook to be created', HOOK_CREATION_TIMEOUT_MS, getHookName);
    } catch (error) {
      // The stack creates the hook only after it has verified cluster access. If that failed, doctor throws the cause.
      await runner.runSpillway('doctor', '--stack', STACK_NAME);
      throw error;
    }
  });
  if (!isEnrolled) return;
  // The node is already schedulable, so the rollout modifies nothing.
  await checkAssumption('nested', () =>
    runner.runSpillway('uncordon', ...instanceIdsByNode.keys().take(1), '--stack', STACK_NAME),
  );

  cleanupSteps.set(`delete the namespace ${NAMESPACE}`, ({ runKubectl }) =>
    runKubectl(['delete', 'namespace', NAMESPACE, '--ignore-not-found', '--wait=false']),
  );
  await runner.runKubectl(['create', 'namespace', NAMESPACE]);
  await account.resizeGroup(group, { MinSize: Math.min(min, desired - 2) });
  const lifecycleAction = await checkUnblockedScaleIn(hookName, target, runner, checkAssumption);
  await checkBlockedScaleIn(target, runner, checkAssumption);

  const isDestroyed = await checkAssumption('destroy', async () => {
    await destroyStack(runner);
    cleanupSteps.delete(destroyStepDescription);
    const hooks = await account.listLifecycleHooks(group);
    assert(hooks.length === 0, `lifecycle hook ${hookName} still exists on ${group}: delete it`);
  });
  if (isDestroyed)
    await checkAssumption('no-hook', async () =>
      assert(!(await account.recordHeartbeat(lifecycleAction)), 'RecordLifecycleActionHeartbeat succeeded'),
    );
}
