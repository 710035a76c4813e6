import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { getBatchSize, orderTargets } from '../../../functions/rollout/batches.ts';
import { reportResult } from '../../../functions/rollout/tasks/report-result.ts';
import { selectNextNodes } from '../../../functions/rollout/tasks/select-next-nodes.ts';

const PARAMETERS = { seed: 5, numRuns: 300 };
const CONTROL_PLANE = 'node-role.kubernetes.io/control-plane';

const anyNodes = fc.uniqueArray(
  fc
    .record({
      name: fc.stringMatching(/^[a-z0-9][a-z0-9.-]{0,5}$/),
      zone: fc.constantFrom(undefined, 'a', 'a-1', 'b'),
      labels: fc.constantFrom({}, {}, {}, { [CONTROL_PLANE]: '' }),
    })
    .map((node) => ({ ...node, uid: `uid-${node.name}`, createdAt: 0, taints: [] })),
  { selector: ({ name }) => name, minLength: 2, maxLength: 60, size: 'max' },
);
const anyRequest = fc.record({
  action: fc.constantFrom('drain', 'maintain', 'restart', 'replace'),
  byZone: fc.boolean(),
  maxUnavailable: fc.oneof(
    fc.integer({ min: 1, max: 50 }),
    fc.integer({ min: 1, max: 100 }).map((percent) => `${percent}%`),
  ),
});

/** Runs SelectNextNodes until it selects no batch. Returns the batches and the JSON report. */
function runRollout(nodes, request, getOutcome = () => 'clean') {
  const targets = orderTargets(nodes, request);
  const batches = [];
  let rollout = selectNextNodes({
    id: 'local:x',
    request,
    targets,
    startedAt: 5000,
    nextTargetIndex: 0,
    counts: {},
    problemNodes: [],
  });
  while (rollout.nextState === 'DrainNodes') {
    batches.push(rollout.batch.map(({ input }) => input.nodes[0]));
    rollout = selectNextNodes({
      ...rollout,
      results: batches.at(-1).map((name) => ({ name, outcome: getOutcome(name), summary: '' })),
    });
  }
  return { batches, ...reportResult(rollout) };
}

test.each([
  [undefined, 10, 1],
  [3, 10, 3],
  ['25%', 10, 2],
  ['1%', 10, 1],
  ['100%', 10, 10],
  ['50%', 500, 40],
  [100, 500, 40],
])('maxUnavailable %s of %i nodes gives a batch size of %i', (maxUnavailable, nodeCount, size) => {
  expect(getBatchSize({ action: 'drain', maxUnavailable }, nodeCount)).toBe(size);
});

test('drains each node once, control-plane nodes first and one at a time, within maxUnavailable and one zone', async () => {
  await fc.assert(
    fc.property(anyNodes, anyRequest, (nodes, request) => {
      const { batches, outcome } = runRollout(nodes, request);
      const batchNodes = batches.map((batch) => nodes.filter(({ name }) => batch.includes(name)));
      const isControlPlane = ({ labels }) => CONTROL_PLANE in labels;
      expect([outcome, batches.flat().sort()]).toEqual(['clean', nodes.map(({ name }) => name).sort()]);
      expect(batchNodes.slice(0, nodes.filter(isControlPlane).length).flat().every(isControlPlane)).toBe(true);
      for (const batch of batchNodes) {
        expect(batch.length).toBeLessThanOrEqual(batch.some(isControlPlane) ? 1 : getBatchSize(request, nodes.length));
        if (request.byZone) expect(new Set(batch.map(({ zone }) => zone)).size).toBe(1);
      }
      expect(runRollout(nodes.toReversed(), request).batches).toEqual(batches);
    }),
    PARAMETERS,
  );
});

test('starts no batch after a failure, and resumed runs drain each node exactly once', async () => {
  await fc.assert(
    fc.property(anyNodes, anyRequest, fc.array(fc.nat(), { minLength: 1, maxLength: 5 }), (nodes, request, indexes) => {
      const failsOnce = new Set(indexes.map((index) => nodes[index % nodes.length].name));
      const drained = [];
      let resume;
      do {
        const failed = [];
        const run = runRollout(nodes, { ...request, resume }, (name) => {
          const fails = failsOnce.delete(name);
          (fails ? failed : drained).push(name);
          return fails ? 'failed' : 'clean';
        });
        expect(run.batches.at(-1)).toEqual(expect.arrayContaining(failed));
        expect(run.outcome).toBe(failed.length > 0 ? 'failed' : 'clean');
        resume = run.resume;
      } while (resume);
      expect(drained.sort()).toEqual(nodes.map(({ name }) => name).sort());
    }),
    PARAMETERS,
  );
});

test('a resumed replace skips the nodes that were created after the first run started', () => {
  const nodes = [4000, 9000].map((createdAt) => ({ name: `n${createdAt}`, labels: {}, taints: [], createdAt }));
  expect(runRollout(nodes, { action: 'replace', resume: '5,1/a' }).batches).toEqual([['n4000']]);
});

test('a resume token skips the same nodes whether or not the next run has byZone', async () => {
  await fc.assert(
    fc.property(anyNodes, anyRequest, fc.nat(), (nodes, request, index) => {
      const getOutcome = (name) => (name === nodes[index % nodes.length].name ? 'failed' : 'clean');
      const { batches, resume } = runRollout(nodes, request, getOutcome);
      const finished = batches.flat().filter((name) => getOutcome(name) === 'clean');

      const resumed = runRollout(nodes, { ...request, byZone: !request.byZone, resume }).batches.flat();

      expect([...finished, ...resumed].sort()).toEqual(nodes.map(({ name }) => name).sort());
    }),
    PARAMETERS,
  );
});
