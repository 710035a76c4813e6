import { expect, test } from 'vitest';
import { DRAIN_STATE_ANNOTATION, formatDrainState, parseDrainState } from '../../../functions/api/node-annotation.ts';
import { formatSurgeReservation, parseSurgeReservation } from '../../../functions/api/pod-annotations.ts';
import { convertNode, convertPod } from '../../../functions/kubernetes/converters.ts';
import { createNodePatch } from '../../../functions/kubernetes/node-patch.ts';
import { readFixture } from '../format-v1.ts';

test.each(Object.entries(readFixture('nodes')))(
  'reads the version 1 node "%s" without loss, and needs no patch for it',
  (_, { labels, annotations, taints, unschedulable }) => {
    const stored = JSON.parse(annotations[DRAIN_STATE_ANNOTATION]);

    const node = convertNode({ metadata: { name: 'a', labels, annotations }, spec: { taints, unschedulable } });

    expect(node.drainState.leases).toEqual(stored.claims);
    expect(JSON.parse(formatDrainState(node.drainState))).toEqual(stored);
    expect(createNodePatch(node, { drainState: node.drainState, unschedulable })).toBeUndefined();
  },
);

// These strings are on users' nodes and pods. Add cases, and never change one.
test('parses every field of a version 1 node annotation, and preserves unknown fields', () => {
  const annotation =
    '{"version":1,"claims":[{"id":"local:drain-1","trigger":"manual","action":"drain","startedAt":1,"deadline":2,"phase":"stalled"}],"cordoned":true,"excluded":true,' +
    '"outOfService":true,"outdated":true,"held":true,"cordonedAt":1,"lookedAt":1,"evictingAt":1,"firstPods":["0a1b2c3d"],"later":"field",' +
    '"forced":[{"pod":"a/b","uid":"0a1b2c3d","reason":"OptedOut","message":"m"}],"lost":[{"pod":"a/b","uid":"0a1b2c3d","reason":"EmptyDir","message":"m"}]}';
  const stored = JSON.parse(annotation);

  const state = parseDrainState(annotation).state;

  expect(state).toEqual({
    version: 1,
    leases: stored.claims,
    ownsCordon: true,
    ownsExclusionLabel: true,
    ownsOutOfServiceTaint: true,
    outdated: true,
    keptDrained: true,
    cordonedAt: 1,
    observedAt: 1,
    evictionStartedAt: 1,
    initialPodUids: ['0a1b2c3d'],
    later: 'field',
    forcedPods: stored.forced,
    impacts: stored.lost,
  });
  expect(JSON.parse(formatDrainState(state))).toEqual(stored);
});

test('parses and formats a version 1 surge reservation', () => {
  const annotation = '{"at":1,"expires":2,"unavailable":["0a1b2c3d"]}';
  const reservation = { createdAt: 1, expiresAt: 2, unavailablePodUids: ['0a1b2c3d'] };

  expect(parseSurgeReservation(annotation)).toEqual(reservation);
  expect(formatSurgeReservation(reservation)).toBe(annotation);
});

test.each(['', '{', '{"at":1}'])('parses the invalid surge reservation %j as expired', (annotation) => {
  expect(parseSurgeReservation(annotation)).toEqual({ createdAt: 0, expiresAt: 0, unavailablePodUids: [] });
});

test('reads the Deployment and the reservation of a version 1 surged pod', () => {
  expect(convertPod({ metadata: readFixture('surged-pod') })).toMatchObject({
    surged: true,
    deploymentName: 'slow',
    templateHash: '59f5f56b6b',
    surgeReservation: { createdAt: 1_799_279_912_154, expiresAt: 1_799_279_957_154, unavailablePodUids: [] },
  });
});
