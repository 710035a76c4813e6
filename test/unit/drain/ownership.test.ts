import { expect, test } from 'vitest';
import { acquireLease, releaseLeases, renewExpiry } from '../../../functions/drain/node-leases.ts';
import { findOwnershipConflict } from '../../../functions/drain/ownership.ts';
import { findStaleState } from '../../../functions/reconciler/stale-state.ts';
import { createDrain, createLease, createNode, MINUTE_MS, T0 } from '../factories.ts';

const LIVE_PID = 1;
const DEAD_PID = 2;
const host = { holder: { hostId: 'here' }, isProcessRunning: (pid) => pid === LIVE_PID };
const createLocalLease = (hostId, pid, overrides?) =>
  createLease('local:other', { holder: { name: 'user@host', hostId, pid }, expiresAt: T0 + MINUTE_MS, ...overrides });
const createDeadStep = (step, hostId = 'here') =>
  createLocalLease(hostId, DEAD_PID, { phase: 'drained', expiresAt: T0, step });
const createLeasedNode = (lease) =>
  createNode('a', { bootId: 'boot-2', drainState: { version: 1, ownsCordon: true, leases: [lease] } });

test.each([
  ['a live process on this host', createLocalLease('here', LIVE_PID), {}, 'NodeOwned'],
  ['a dead process on this host', createLocalLease('here', DEAD_PID), {}, undefined],
  ['the same pid on another host', createLocalLease('there', DEAD_PID), {}, 'NodeOwned'],
  ['an expired lease from another host', createLocalLease('there', LIVE_PID, { expiresAt: T0 }), {}, undefined],
  ['a live run, with takeOver', createLocalLease('here', LIVE_PID), { takeOver: true }, undefined],
  ['its own rollout', createLocalLease('here', LIVE_PID), { ids: ['local:other'] }, undefined],
  ['a version 1 in-process run', createLease('local:old'), {}, undefined],
  ['a version 1 execution', createLease('arn:old'), {}, 'NodeOwned'],
  [
    'a lifecycle hook, with takeOver',
    createLease('arn:1', { trigger: 'hook' }),
    { takeOver: true },
    'InstanceTerminating',
  ],
  [
    'a dead run whose command is running',
    createDeadStep({ needsApproval: true, commandPid: LIVE_PID }),
    { action: 'uncordon' },
    'CommandRunning',
  ],
  ['a dead run whose command has exited', createDeadStep({ needsApproval: true, commandPid: DEAD_PID }), {}, undefined],
  [
    'a dead run whose command was on another host',
    createDeadStep({ needsApproval: true, commandPid: DEAD_PID }, 'there'),
    {},
    'StepMayBeRunning',
  ],
  ['a dead run that awaited approval', createDeadStep({ needsApproval: true }), {}, 'StepMayBeRunning'],
  ['the same, for uncordon', createDeadStep({ needsApproval: true }), { action: 'uncordon' }, undefined],
  ['a dead run before its reboot', createDeadStep({ bootId: 'boot-2' }), {}, 'StepMayBeRunning'],
  ['a dead run after its reboot', createDeadStep({ bootId: 'boot-1' }), {}, undefined],
])('the conflict with the lease of %s', (_, lease, overrides, expectedCode) => {
  const request = { ids: ['local:own'], trigger: 'manual', action: 'restart', takeOver: false, host, ...overrides };

  expect(findOwnershipConflict(createLeasedNode(lease), request, T0)?.code).toBe(expectedCode);
});

test.each([
  ['drain', 'moving', false],
  ['restart', 'drained', false],
  ['maintain', 'drained', true],
  ['replace', 'drained', true],
])('restart after a killed %s in the phase %s leaves the node cordoned: %s', (action, phase, expected) => {
  const node = createLeasedNode(createLease('local:killed', { action, phase }));

  const acquired = { ...node, ...acquireLease(node, createLease('local:new', { action: 'restart' }), T0) };

  expect(releaseLeases(acquired, ['local:new'], 'restore', T0).unschedulable).toBe(expected);
});

test.each([
  ['a live lease', createLocalLease('there', LIVE_PID), false, undefined],
  ['an expired lease', createLocalLease('there', LIVE_PID, { expiresAt: T0 }), false, 'restore'],
  ['an expired lease before its reboot', createDeadStep({ bootId: 'boot-2' }), false, undefined],
  ['an expired lease after its reboot', createDeadStep({ bootId: 'boot-1' }), false, 'restore'],
  [
    'a closed maintenance',
    createLease('arn:closed', { phase: 'drained', step: { needsApproval: true } }),
    false,
    undefined,
  ],
  ['a closed maintenance of format version 1', createLease('arn:closed', { phase: 'drained' }), false, 'hold'],
  [
    'a closed drain for a pending event',
    createLease('arn:closed', { trigger: 'scheduled', phase: 'drained' }),
    true,
    undefined,
  ],
  [
    'a closed drain for a completed event',
    createLease('arn:closed', { trigger: 'scheduled', phase: 'drained' }),
    false,
    'restore',
  ],
])("the reconciler's restore mode for %s", (_, lease, hasPendingEvent, expected) => {
  const node = { ...createLeasedNode(lease), leases: [lease] };

  expect(findStaleState(node, new Set(['arn:closed']), T0, hasPendingEvent)?.restoreMode).toBe(expected);
});

test("an execution's lease outlasts a pass by a minute, and is not rewritten in each iteration", () => {
  const drain = createDrain({ id: 'arn:1', trigger: 'manual' });

  const expiresAt = renewExpiry(drain, createLease('arn:1'), T0);

  expect(expiresAt).toBeGreaterThanOrEqual(T0 + 45_000 + MINUTE_MS);
  expect(renewExpiry(drain, createLease('arn:1', { expiresAt }), T0 + 1000)).toBe(expiresAt);
  expect(renewExpiry(drain, createLease('arn:1', { expiresAt }), T0 + MINUTE_MS)).toBe(expiresAt + MINUTE_MS);
});

test("a rollout's reservation leaves a node cordoned under the step of another run", () => {
  const node = createLeasedNode(
    createLocalLease('here', LIVE_PID, { phase: 'drained', step: { needsApproval: true } }),
  );

  const reserved = { ...node, ...acquireLease(node, createLease('local:new', { phase: 'upcoming' }), T0) };

  expect(releaseLeases(reserved, ['local:new'], 'restore', T0).unschedulable).toBe(true);
});

test.each([
  ['boot-2', 'StepMayBeRunning'],
  ['boot-1', undefined],
])('after a run that read the boot ID %s is cancelled, the next run gets %s', (bootId, expectedCode) => {
  const node = createLeasedNode(createLocalLease('here', LIVE_PID, { phase: 'drained', step: { bootId } }));

  const held = { ...node, ...releaseLeases(node, ['local:other'], 'hold', T0) };

  expect(held.unschedulable).toBe(true);
  expect(findOwnershipConflict(held, { ids: [], trigger: 'manual', action: 'maintain' }, T0)?.code).toBe(expectedCode);
});
