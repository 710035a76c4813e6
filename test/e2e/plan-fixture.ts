// Runs `plan` with read-only permissions before a drain, and asserts that it writes nothing and predicts the result.
import { beforeAll, expect } from 'vitest';
import { applyRbac } from '../testenv/environment.ts';
import { waitUntil } from '../testenv/processes.ts';
import { getBlockerReasons } from './environment-fixture.ts';

const getImpactReasons = ({ lost }) =>
  lost
    .filter(({ reason }) => reason !== 'Returned')
    .map(({ reason }) => reason)
    .sort();
const getBlockingReasons = (node) =>
  [...new Set(getBlockerReasons({ blockers: node.blockers.filter(({ pace }) => pace !== 'moving') }))].sort();

export function usePlanFixture(env) {
  let readOnlyKubeconfig;
  beforeAll(async () => {
    readOnlyKubeconfig = await applyRbac(env.cluster, { group: 'spillway-plan', flags: ['--read-only'] });
  });

  async function runPlan(...args) {
    const observer = await env.cluster.startObserver({ user: 'spillway-plan' });
    const result = await env.runCli(['plan', ...args, '--kubeconfig', readOnlyKubeconfig]);
    const { requests } = await observer.finish();
    expect(requests, 'the requests of plan').not.toEqual([]);
    expect(requests.filter(({ verb }) => verb !== 'get' && verb !== 'list')).toEqual([]);
    return result;
  }

  /**
   * Plans and drains node `a`, and checks the invariants. `duringDrain` changes the cluster during the drain, so with
   * it the plan is not compared by default.
   */
  async function planAndDrain({ flags = [], duringDrain, compareWithPlan = !duringDrain, ...invariantOptions } = {}) {
    const planned = await runPlan('a', '--json', ...flags);
    const checkInvariants = await env.watchInvariants('a');
    const running = env.runCli(['drain', 'a', '--json', ...flags]);
    await duringDrain?.(running);
    const { code, stderr, report } = await running;
    const observation = await checkInvariants({ reports: report.nodes, ...invariantOptions });
    const [node] = report.nodes;
    const [nodePlan] = planned.report.nodes;

    if (compareWithPlan) {
      const listPlannedPods = (action) =>
        nodePlan.steps
          .filter((step) => step.action === action)
          .map(({ pod }) => pod)
          .sort();
      // A blocked drain is aborted or forced, and a refused one fails.
      const isCompleted = node.outcome !== 'aborted' && node.outcome !== 'failed' && nodePlan.blockers.length === 0;
      expect([planned.code, nodePlan.outcome], stderr).toEqual([
        code === 0 ? 0 : 3,
        isCompleted ? node.outcome : expect.toBeOneOf(['blocked', 'refused']),
      ]);
      expect(getBlockingReasons(nodePlan)).toEqual(getBlockingReasons(node));
      if (code === 0) {
        expect(listPlannedPods('evict')).toEqual(
          observation.evictions.map(({ namespace, name }) => `${namespace}/${name}`).sort(),
        );
        expect(getImpactReasons(nodePlan)).toEqual(getImpactReasons(node));
      }
    }
    const surged = observation.writes.some(({ resource, verb }) => resource === 'pods' && verb === 'patch');
    return { ...observation, code, stderr, node, plan: nodePlan, surged };
  }

  /** Resolves to the first Event with `reason`. */
  const waitForEvent = (reason) =>
    waitUntil(`an Event for ${reason}`, async () =>
      (await env.cluster.listEvents()).find((event) => event.reason === reason),
    );

  return { runPlan, planAndDrain, waitForEvent };
}
