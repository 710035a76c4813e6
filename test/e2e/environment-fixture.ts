// One test environment for each test file, reset between tests, with the invariant checks.
import { afterAll, afterEach, beforeAll, expect } from 'vitest';
import { startTestEnvironment } from '../testenv/environment.ts';
import { watchInvariants } from '../testenv/invariants.ts';

/** With `stack` (the cluster's entry in `spillway.yaml`), Spillway is deployed too. */
export function useTestEnvironment({ stack, aws = stack && {}, cluster } = {}) {
  const env = {};
  const uncheckedWatches = new Set();

  beforeAll(async () => {
    Object.assign(env, await startTestEnvironment({ aws, cluster }));
    if (stack) await env.deployStack(stack);
  });
  afterEach(async ({ task }) => {
    const uncheckedCount = uncheckedWatches.size;
    uncheckedWatches.clear();
    await env.reset();
    if (uncheckedCount > 0 && task.result?.state !== 'fail')
      throw new Error('The test called env.watchInvariants but not the function that it returned');
  });
  afterAll(() => env.stop?.());

  return Object.assign(env, {
    /**
     * Call after set-up. Returns `checkInvariants(options)`, which asserts every invariant and returns the observation.
     */
    async watchInvariants(...nodes) {
      const watch = await watchInvariants(env, nodes);
      uncheckedWatches.add(watch);
      return async ({ context, ...options } = {}) => {
        uncheckedWatches.delete(watch);
        const observation = await watch.finish(options);
        expect(observation.invariantViolations, `invariant violations${context ? ` (${context})` : ''}`).toEqual([]);
        return observation;
      };
    },
    /** Injects faults between Spillway and the API server, until the test ends or the returned function is called. */
    interceptKubernetes(interceptor) {
      env.proxy.intercept(interceptor);
      return () => env.proxy.intercept();
    },
  });
}

export const getPodNames = (pods) => pods.map(({ metadata }) => metadata.name).sort();
export const getAppLabels = (pods) => [...new Set(pods.map(({ metadata }) => metadata.labels.app))].sort();
export const getBlockerReasons = ({ blockers }) => blockers.map(({ reason }) => reason);
