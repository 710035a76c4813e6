// Drains while the API server answers requests with 429, as API Priority and Fairness does.
import { beforeEach, expect, test } from 'vitest';
import { buildDeployment, buildPdb } from '../testenv/kubernetes/manifests.ts';
import { createThrottler, TOO_MANY_REQUESTS } from '../testenv/kubernetes/throttling.ts';
import { useTestEnvironment } from './environment-fixture.ts';
import { captureStderr } from './manual-drain-fixture.ts';

const env = useTestEnvironment({ stack: {} });
const isEviction = ({ path }) => path.endsWith('/eviction');

async function placeMixedWorkloads() {
  await env.cluster.placeWorkloads(
    [
      { manifest: buildDeployment('web'), on: { a: 8, b: 1 } },
      { manifest: buildDeployment('api'), on: { a: 2, b: 2 } },
      { manifest: buildDeployment('singleton'), on: { a: 1 } },
    ],
    [buildPdb('api', { maxUnavailable: 1 })],
  );
}

function throttleRequests() {
  const throttler = createThrottler(20, 'e2e');
  const firstIndex = env.proxy.requests.length;
  env.interceptKubernetes((request) => (request.index === firstIndex ? TOO_MANY_REQUESTS : throttler(request)));
}
const countThrottledRequests = () => env.proxy.requests.filter(({ fault }) => fault).length;

beforeEach(() => env.addNodes('b'));

test('a manual drain is clean although its first request and 20% of the others are throttled', async () => {
  await env.addNodes('a');
  await placeMixedWorkloads();
  const checkInvariants = await env.watchInvariants('a');
  throttleRequests();

  const { code, report, stderr } = await env.runCli(['drain', 'a', '--json']);

  const { evictions } = await checkInvariants();
  expect([code, report.outcome, evictions.length], stderr).toEqual([0, 'clean', 11]);
  expect(countThrottledRequests()).toBeGreaterThan(3);
});

test('a Spot drain is clean although its first request and 20% of the others are throttled', async () => {
  const [instanceId] = await env.createGroup('workers', ['a']);
  await placeMixedWorkloads();
  const checkInvariants = await env.watchInvariants('a');
  throttleRequests();

  env.aws.interruptSpotInstance(instanceId);
  const { report } = await env.waitForDrain(instanceId, 'spot');

  const { evictions } = await checkInvariants();
  expect([report.outcome, evictions.length], report.summary).toEqual(['clean', 11]);
  expect(countThrottledRequests()).toBeGreaterThan(3);
});

test('a throttled eviction delays only its own pod', async () => {
  await env.addNodes('a');
  await env.cluster.placeWorkloads([{ manifest: buildDeployment('web'), on: { a: 4, b: 1 } }]);
  const checkInvariants = await env.watchInvariants('a');
  let throttledPath;
  const stopThrottling = env.interceptKubernetes((request) => {
    if (isEviction(request)) throttledPath ??= request.path;
    return request.path === throttledPath && { ...TOO_MANY_REQUESTS, headers: { 'retry-after': '3' } };
  });

  const running = env.runCli(['drain', 'a', '--batch-size=2', '--json']);
  await captureStderr(running).waitForText('throttled by the API server');
  stopThrottling();
  const { report } = await running;

  await checkInvariants();
  const paths = env.proxy.requests.filter(isEviction).map(({ path }) => path);
  expect([report.outcome, new Set(paths.slice(0, 4)).size]).toEqual(['clean', 4]);
});

test('lasting throttling of reads is reported as Throttled', async () => {
  await env.addNodes('a');
  await env.cluster.placeWorkloads([{ manifest: buildDeployment('web'), on: { a: 1, b: 1 } }]);
  const checkInvariants = await env.watchInvariants('a');
  const stopThrottling = env.interceptKubernetes(
    ({ path }) => path.includes('/pods?') && { ...TOO_MANY_REQUESTS, headers: { 'retry-after': '0' } },
  );

  const running = env.runCli(['drain', 'a', '--json']);
  await captureStderr(running).waitForText('throttled by the API server');
  stopThrottling();

  expect((await running).report.outcome).toBe('clean');
  await checkInvariants();
});
