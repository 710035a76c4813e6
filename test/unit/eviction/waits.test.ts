import { expect, test } from 'vitest';
import { decide } from '../../../functions/eviction/decide.ts';
import { formatWait, groupPodWaits } from '../../../functions/eviction/waits.ts';
import { formatBlockerLines } from '../../../functions/messages/blockers.ts';
import { createDecisionContext, createPod, createSnapshot, SURGED, T0 } from '../factories.ts';

function listBlockers(pods, pdbs) {
  const { podDecisions } = decide(createSnapshot(pods, { pdbs }), createDecisionContext());
  return groupPodWaits(podDecisions).map((wait) => formatWait(wait, T0, ''));
}

test('formats a stall with its cause, remedy and force-delete time', () => {
  const pending = createPod('api-new', {
    readyAt: undefined,
    createdAt: T0,
    scheduledAt: T0,
    nodeName: undefined,
    unschedulableMessage: '0/5 nodes are available: 4 Insufficient memory',
  });
  const pods = [createPod('api-old', SURGED), createPod('api-other', { nodeName: 'b' }), pending];

  expect(listBlockers(pods, { api: 2 }).flatMap((blocker) => formatBlockerLines(blocker))).toEqual([
    'shop/api-old  blocked by PDB shop/api (disruptionsAllowed 0, currentHealthy 2, desiredHealthy 2)',
    'cause: replacement api-new is Pending: 0/5 nodes are available: 4 Insufficient memory',
    'fix: add a node on which the replacement can be scheduled',
    'at 03:29:10 UTC the pod is force-deleted with its 30s grace period',
  ]);
});

test('groups 700 blocked pods into one blocker per PDB, and at most 10', () => {
  const listBlockersForPdbs = (pdbCount) => {
    const pods = Array.from({ length: 700 }, (_, index) =>
      createPod(`app${index % pdbCount}-${index}`, { kind: 'StatefulSet' }),
    );
    return listBlockers(pods, Object.fromEntries(Array.from({ length: pdbCount }, (_, index) => [`app${index}`, 700])));
  };

  expect(listBlockersForPdbs(2).map(({ similarPodCount }) => similarPodCount)).toEqual([349, 349]);
  expect(listBlockersForPdbs(350)).toHaveLength(10);
});
