// Compatibility with kubectl: its flags, its plugin mechanism and kubeconfig files.
import { readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import pMap from 'p-map';
import { describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { CLI_PATH } from '../testenv/environment.ts';
import { buildBarePod, buildDaemonSet, buildDeployment } from '../testenv/kubernetes/manifests.ts';
import { createIsolatedEnv, createTempDirectory, runCommand } from '../testenv/processes.ts';
import { getAppLabels, useTestEnvironment } from './environment-fixture.ts';
import { listCordonedNodes } from './manual-drain-fixture.ts';

const env = useTestEnvironment();
const kubeconfigDirectory = createTempDirectory('kubeconfigs');
const readKubeconfig = () => JSON.parse(readFileSync(env.kubeconfig, 'utf8'));
const getToken = () => readKubeconfig().users[0].user.token;
const buildKubeconfigWithUser = (user) => ({ ...readKubeconfig(), users: [{ name: 'testenv', user }] });

function writeTempFile(name, contents) {
  const path = join(kubeconfigDirectory, name);
  writeFileSync(path, typeof contents === 'string' ? contents : stringify(contents), { mode: 0o700 });
  return path;
}

async function listKubectlFlags() {
  const helpOutputs = await Promise.all([
    runCommand('kubectl', ['drain', '--help']),
    runCommand('kubectl', ['options']),
  ]);
  return helpOutputs.flatMap(({ stdout, stderr }) =>
    [...(stdout + stderr).matchAll(/^ +(?:(-\w), )?(--[\w-]+)=(.*):$/gm)].map(([, short, name, defaultValue]) => ({
      short,
      name,
      defaultValue: defaultValue.replace(/^'(.*)'$|^\[\]$/, '$1'),
    })),
  );
}

test('every kubectl drain flag is accepted with its default value', async () => {
  await env.addNodes('a');
  const flags = await listKubectlFlags();
  const checkInvariants = await env.watchInvariants('a');

  const { code, stderr } = await env.runCli([
    'drain',
    'a',
    ...flags.map(({ name, defaultValue }) => `${name}=${defaultValue}`),
  ]);

  await checkInvariants();
  expect(flags.map(({ name }) => name)).toEqual(expect.arrayContaining(['--grace-period', '--kubeconfig']));
  expect(code, stderr).toBe(0);
  expect(await listCordonedNodes(env)).toEqual(['a']);
});

test('every kubectl drain flag accepts a non-default value, or is rejected with an alternative, as documented', async () => {
  await env.cluster.addNode('a', { labels: { x: 'y' } });
  const values = {
    '--dry-run': 'client',
    '--kubeconfig': env.kubeconfig,
    '--server': env.proxy.endpoint,
    '--token': getToken(),
    '--selector': 'x=y',
    ...Object.fromEntries(['--cluster', '--context', '--user'].map((name) => [name, 'testenv'])),
  };
  const flagArguments = (await listKubectlFlags())
    // connections.test.ts compares these with kubectl.
    .filter(({ name }) => !/^--(as|certificate-authority|client-|tls-server-name|username|password)/.test(name))
    .flatMap(({ short, name, defaultValue }) => {
      const value = values[name] ?? (/^\d+s$/.test(defaultValue) ? '90s' : '7');
      return defaultValue === 'false' ? [[name]] : [[name, value], ...(short ? [[`${short}=${value}`]] : [])];
    })
    .map(([name, ...value]) => (name === '--dry-run' ? [`${name}=${value}`] : [name, ...value]));
  const checkInvariants = await env.watchInvariants();

  const rejectedFlags = await pMap(
    flagArguments,
    async (flagArgs) => {
      const targets = /^(--selector|-l)/.test(flagArgs[0]) ? [] : ['a'];
      const { code, stderr } = await env.runCli(['drain', '--dry-run=server', ...flagArgs, ...targets]);
      if (code === 0) return [];
      expect([code, stderr]).toEqual([
        2,
        expect.stringMatching(new RegExp(`^spillway: ${flagArgs[0]} .*Fix: .*(--\\w|AWS_PROFILE|exit code).*\\n$`)),
      ]);
      return [flagArgs[0]];
    },
    { concurrency: 2 },
  );

  expect((await checkInvariants()).writes).toEqual([]);
  expect(rejectedFlags.flat()).toContain('--disable-eviction');
  const manual = readFileSync(new URL('../../docs/kubectl.md', import.meta.url), 'utf8');
  const [supportedSection, rejectedSection] = manual.split('## Refused');
  for (const [name] of flagArguments.filter(([first]) => first.startsWith('--')))
    expect(rejectedFlags.flat().includes(name) ? rejectedSection : supportedSection).toContain(
      `\`${name.split('=')[0]}`,
    );
});

test('a kubectl drain command line works unchanged through `kubectl spillway`', async () => {
  await env.addNodes('a', 'b');
  await env.cluster.placeWorkloads(
    [{ manifest: buildDeployment('web', { gracePeriodSeconds: 9 }), on: { a: 1, b: 1 } }],
    [buildDaemonSet('logs'), buildBarePod('bare', { node: 'a' })],
  );
  symlinkSync(CLI_PATH, join(kubeconfigDirectory, 'kubectl-spillway'));
  const processEnv = createIsolatedEnv({
    PATH: kubeconfigDirectory + delimiter + createIsolatedEnv().PATH,
    KUBECONFIG: env.kubeconfig,
  });
  const checkInvariants = await env.watchInvariants('a');
  const commandLine =
    '--context testenv --no-surge drain --force --ignore-daemonsets --delete-emptydir-data --grace-period -1 --timeout=0 node/a';

  const { code, stderr } = await runCommand('kubectl', ['spillway', ...commandLine.split(' ')], { env: processEnv });

  const { timeline } = await checkInvariants();
  expect(code, stderr).toBe(0);
  expect(getAppLabels(await env.cluster.listPods({ node: 'a' }))).toEqual(['logs']);
  expect(timeline.pods.find(({ app, node }) => app === 'web' && node === 'a').gracePeriodSeconds).toBe(9);
});

test('the pod selection, grace period and chunk size flags behave as in kubectl', async () => {
  await env.addNodes('a', 'b');
  await env.cluster.placeWorkloads(
    [
      { manifest: buildDeployment('web'), on: { a: 1, b: 1 } },
      {
        manifest: buildDeployment('cache', { podSpec: { volumes: [{ name: 'tmp', emptyDir: {} }] } }),
        on: { a: 1, b: 1 },
      },
    ],
    [buildDaemonSet('logs')],
  );
  const checkInvariants = await env.watchInvariants('a');

  for (const flag of ['--delete-emptydir-data', '--ignore-daemonsets'])
    expect(await env.runCli(['drain', 'a', '--delete-emptydir-data', `${flag}=false`])).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(flag),
    });
  expect(await listCordonedNodes(env)).toEqual([]);
  const { code } = await env.runCli(['drain', 'a', '--pod-selector=app=web', '--grace-period=2', '--chunk-size=1']);

  const { evictions, requests } = await checkInvariants({ allowShortenedGracePeriod: true });
  expect([code, evictions.map(({ gracePeriodSeconds }) => gracePeriodSeconds)]).toEqual([0, [2]]);
  expect(getAppLabels(await env.cluster.listPods({ node: 'a' }))).toEqual(['cache', 'logs']);
  expect(requests.some(({ path }) => /limit=1(&|$)/.test(path))).toBe(true);
});

describe('a drain uses one connection with a kubeconfig', () => {
  const writeExecPlugin = () =>
    writeTempFile(
      'plugin',
      `#!/bin/sh\ntest -n "$KUBERNETES_EXEC_INFO" && echo '{"kind":"ExecCredential","status":{"token":"'$1$TAIL'"}}'\n`,
    );

  test.each([
    ['with a token', () => env.kubeconfig],
    [
      'with a client certificate',
      () => env.cluster.createKubeconfig({ certificate: true, server: env.proxy.endpoint }),
    ],
    [
      'with a token file',
      () =>
        writeTempFile('token', `${getToken()}\n`) &&
        writeTempFile('by-file', buildKubeconfigWithUser({ tokenFile: 'token' })),
    ],
    [
      'with an exec plugin',
      () => {
        writeExecPlugin();
        const pluginEnv = [{ name: 'TAIL', value: getToken().slice(8) }];
        const exec = {
          apiVersion: 'client.authentication.k8s.io/v1',
          command: './plugin',
          args: [getToken().slice(0, 8)],
          env: pluginEnv,
        };
        return writeTempFile('by-plugin', buildKubeconfigWithUser({ exec }));
      },
    ],
    [
      'merged from several files, of which the first takes precedence',
      () => {
        const { users, ...rest } = readKubeconfig();
        const overriddenConfig = { ...buildKubeconfigWithUser({ token: 'wrong' }), 'current-context': 'other' };
        return [
          writeTempFile('empty', ''),
          join(kubeconfigDirectory, 'missing'),
          writeTempFile('clusters', rest),
          writeTempFile('users', { users }),
          writeTempFile('overridden', overriddenConfig),
        ].join(delimiter);
      },
    ],
    [
      'with a BOM and CRLF',
      () => writeTempFile('windows', `\ufeff${stringify(readKubeconfig()).replaceAll('\n', '\r\n')}`),
    ],
  ])('%s', async (_, writeKubeconfig) => {
    await env.addNodes('a', 'b');
    await env.cluster.placeWorkloads([{ manifest: buildDeployment('web'), on: { a: 3, b: 1 } }]);
    const checkInvariants = await env.watchInvariants('a');
    const initialConnectionCount = env.proxy.connectionCount;

    const { code, stderr } = await env.runCli(['drain', 'a'], { env: { KUBECONFIG: writeKubeconfig() } });

    expect(code, stderr).toBe(0);
    expect([(await checkInvariants()).evictions.length, env.proxy.connectionCount - initialConnectionCount]).toEqual([
      3, 1,
    ]);
  });
});

describe('invalid input changes nothing, and', () => {
  const getUnauthorizedFlags = () => [
    '--kubeconfig',
    env.cluster.createKubeconfig({ user: 'spillway-nobody', groups: [] }),
  ];
  const listCases = (unreachableEndpoint) => [
    [['drain', 'worker-2'], 2, 'the cluster has no node worker-2. Fix: did you mean worker-1?'],
    [['drain', 'worker-1', 'i-0123456789abcdef0'], 2, 'the cluster has no node i-0123456789abcdef0'],
    [['drain', 'worker-1', '--timout', '5m'], 2, "unknown option '--timout'. Fix: did you mean --timeout?"],
    [['drian', 'worker-1'], 2, 'did you mean drain?'],
    [['drain', 'worker-1', '--tokn=secret'], 2, "unknown option '--tokn'. Fix"],
    [['drain', 'worker-1', '--timeout', '90'], 2, '--timeout: 90 has no unit: write 90s or 90m'],
    [['drain', 'worker-1', '--pause', 'soon'], 2, '--pause: "soon" is not a duration'],
    [['drain', 'worker-1', '--request-timeout', 'x'], 2, '--request-timeout: "x" is not a duration'],
    [['drain', '-l', 'role=none'], 2, 'no node matches the selector "role=none"'],
    [['drain', '-l', 'a in b'], 2, 'the selector "a in b" is invalid'],
    [['drain', 'worker-1', '--pod-selector', 'a in b'], 2, '"a in b" is invalid'],
    [['drain', '-l', ''], 2, 'no nodes are named'],
    [['drain', 'worker-1', '--kubeconfig', join(kubeconfigDirectory, 'missing')], 2, 'no kubeconfig at'],
    [['drain', 'worker-1'], 2, 'no kubeconfig at', { KUBECONFIG: '' }],
    [['drain', 'worker-1', '--kubeconfig', writeTempFile('broken', 'users: [secret\n x: }')], 2, 'is not a kubeconfig'],
    [['drain', 'worker-1', '--context', 'prod'], 2, 'no context "prod". Fix: pass --context with one of: testenv'],
    [['drain', 'worker-1', '--token', 'wrong'], 1, 'the API server returned 401 Unauthorized'],
    [['drain', 'worker-1', ...getUnauthorizedFlags()], 1, 'missing the permission to get nodes'],
    [
      ['drain', 'worker-1', '--kubeconfig', env.cluster.adminKubeconfig, '--as', 'nobody'],
      1,
      'missing the permission to get nodes',
    ],
    [['status', ...getUnauthorizedFlags()], 1, 'missing the permission to list nodes'],
    [['drain', 'worker-1', '--server', unreachableEndpoint], 1, `cannot reach ${unreachableEndpoint}`],
    [['approve'], 2, 'approve is a command to a deployed stack'],
  ];

  test('prints one line with the cause and the fix', async () => {
    await env.addNodes('worker-1');
    const stoppedProxy = await env.cluster.startProxy();
    await stoppedProxy.stop();
    const checkInvariants = await env.watchInvariants();

    for (const [args, code, expectedText, processEnv] of listCases(stoppedProxy.endpoint)) {
      const result = await env.runCli(args, { env: processEnv });
      expect
        .soft(result, args.join(' '))
        .toMatchObject({ code, stdout: '', stderr: expect.stringContaining(expectedText) });
      expect.soft(result.stderr).toMatch(/^spillway: .+\. Fix: .+\n$/);
    }

    expect((await checkInvariants()).writes).toEqual([]);
  });

  test('prints a failed report with --json', async () => {
    const checkInvariants = await env.watchInvariants();
    const { code, report } = await env.runCli(['drain', 'a', '--json']);
    await checkInvariants();
    expect([code, report]).toEqual([2, { outcome: 'failed', error: expect.stringContaining('no node a'), nodes: [] }]);
  });
});
