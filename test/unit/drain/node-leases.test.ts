import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { LOAD_BALANCER_EXCLUSION_LABEL, parseDrainState } from '../../../functions/api/node-annotation.ts';
import { acquireLease, releaseLeases, setOutdated } from '../../../functions/drain/node-leases.ts';
import { createNodePatch } from '../../../functions/kubernetes/node-patch.ts';
import { createLease, createNode, MINUTE_MS, T0 } from '../factories.ts';

/** The node as the API server would return it after the patch. */
function applyPatch(before, desired) {
  const patch = createNodePatch(before, desired);
  if (!patch) return before;
  const text = patch.metadata.annotations['spillway/marks'];
  const labels = Object.entries({ ...before.labels, ...JSON.parse(JSON.stringify(patch.metadata.labels)) }).filter(
    ([, value]) => value !== null,
  );
  return {
    ...before,
    labels: Object.fromEntries(labels),
    taints: patch.spec.taints ?? before.taints,
    unschedulable: patch.spec.unschedulable === true,
    drainState: text ? parseDrainState(text).state : undefined,
  };
}

test('restores the original node after any overlap of drains and instance refreshes', async () => {
  const phases = fc.array(fc.constantFrom('upcoming', 'reserved', 'moving'), { minLength: 1, maxLength: 4 });
  // The first is a manual run's lease, and the others are those of a terminating instance.
  const triggers = ['manual', 'hook', 'spot', 'down'];
  const property = fc.property(
    phases,
    fc.boolean(),
    fc.boolean(),
    fc.boolean(),
    fc.nat(),
    (leasePhases, cordoned, outdated, excluded, releaseIndex) => {
      const original = {
        ...createNode('a', { unschedulable: cordoned, drainState: undefined }),
        labels: { team: 'x' },
        taints: [{ key: 'theirs', effect: 'NoSchedule' }],
      };
      let current = applyPatch(original, setOutdated(original, outdated));
      for (const [index, phase] of leasePhases.entries())
        current = applyPatch(
          current,
          acquireLease(current, createLease(`arn:${index}`, { phase, trigger: triggers[index] }), T0),
        );
      if (excluded && leasePhases.includes('moving'))
        current = applyPatch(current, {
          drainState: { ...current.drainState, ownsExclusionLabel: true },
          unschedulable: true,
        });
      expect(LOAD_BALANCER_EXCLUSION_LABEL in current.labels).toBe(excluded && leasePhases.includes('moving'));

      while (current.drainState?.leases.length) {
        const { leases } = current.drainState;
        expect(current.unschedulable).toBe(cordoned || leases.some(({ phase }) => phase !== 'upcoming'));
        current = applyPatch(current, releaseLeases(current, [leases[releaseIndex % leases.length].id], 'restore', T0));
      }
      expect(applyPatch(current, setOutdated(current, false))).toEqual(original);
    },
  );
  await fc.assert(property, { seed: 7, numRuns: 500 });
});

test("a restarted drain keeps its forcedPods, and the node's next drain starts with none", () => {
  const forcedPods = [{ pod: 'shop/db-0', uid: 'u', reason: 'BudgetNeverAllows', message: '' }];
  const before = createNode('a', {
    drainState: {
      version: 1,
      ownsCordon: true,
      forcedPods,
      leases: [createLease('hook-1', { trigger: 'hook', phase: 'drained' })],
    },
  });

  expect(acquireLease(before, createLease('hook-2', { trigger: 'hook' }), T0).drainState).toMatchObject({
    forcedPods,
    leases: [{ id: 'hook-2' }],
  });
  expect(
    acquireLease(before, createLease('hook-2', { trigger: 'hook', startedAt: T0 + MINUTE_MS }), T0).drainState
      .forcedPods,
  ).toBeUndefined();
});

test.each(['', '{', '[]', '{"version":1}'])('removes the invalid annotation %j when the node is restored', (text) => {
  const invalidNode = createNode('a', { drainState: parseDrainState(text).state });

  expect(createNodePatch(invalidNode, releaseLeases(invalidNode, [], 'uncordon', T0)).metadata.annotations).toEqual({
    'spillway/marks': null,
  });
});

test('drops the initialPodUids of a killed drain after an uncordon, so that new pods do not count as returned', () => {
  const uncordoned = createNode('a', {
    unschedulable: false,
    drainState: { version: 1, cordonedAt: T0, initialPodUids: [], leases: [createLease('local:killed')] },
  });

  const { drainState } = acquireLease(
    uncordoned,
    createLease('local:again', { startedAt: T0 + MINUTE_MS }),
    T0 + MINUTE_MS,
  );

  expect([drainState.cordonedAt, drainState.initialPodUids, drainState.leases.length]).toEqual([
    T0 + MINUTE_MS,
    undefined,
    1,
  ]);
});

test('a later rollout does not remove the cordon of a finished drain', () => {
  const drained = createNode('a', {
    drainState: { version: 1, leases: [], ownsCordon: true, ownsExclusionLabel: true, keptDrained: true },
  });
  const upcoming = applyPatch(drained, acquireLease(drained, createLease('rollout', { phase: 'upcoming' }), T0));

  expect(releaseLeases(upcoming, ['rollout'], 'restore', T0).unschedulable).toBe(true);
});
