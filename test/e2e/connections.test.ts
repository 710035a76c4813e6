// Kubeconfigs, connection flags, proxies and credentials, with the real kubectl as the oracle.
import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { basename, delimiter } from 'node:path';
import { stripVTControlCharacters } from 'node:util';
import { omit } from 'es-toolkit';
import { describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { CLI_PATH } from '../testenv/environment.ts';
import { createIdToken, PASSWORD, PATH_PREFIX, PROXIED_HOST } from '../testenv/kubernetes/gateways.ts';
import { buildDeployment } from '../testenv/kubernetes/manifests.ts';
import { createIsolatedEnv, runCommand, waitUntil } from '../testenv/processes.ts';
import { EXEC_V1BETA1, formatExecCredential, formatPrintCommand, useConnectionFixture } from './connection-fixture.ts';
import { useTestEnvironment } from './environment-fixture.ts';
import { captureStderr, listCordonedNodes, placePdbBlockedPod } from './manual-drain-fixture.ts';

const env = useTestEnvironment();
const { gateways, writeFile, readFile, issueToken, buildKubeconfig, buildExecUser } = useConnectionFixture(env);

const getServer = (host) => env.cluster.endpoint.replace('127.0.0.1', host);
const getProxyUrl = (scheme, address, password = PASSWORD) =>
  `${scheme}://proxy:${encodeURIComponent(password)}@${address}`;
const getHttpProxy = () => getProxyUrl('http', gateways.httpAddress);
const buildProxiedCluster = (host = PROXIED_HOST) => ({ server: getServer(host), 'tls-server-name': 'localhost' });
const getGatewayServer = () => `https://${gateways.httpsAddress}${PATH_PREFIX}`;
const issueCertificate = (username, groups = []) => env.cluster.authority.client(username, groups);
const buildAdmin = (fields) => ({ token: issueToken('root', ['system:masters']), ...fields });
const NO_AUTHORITY = { 'certificate-authority-data': undefined };

function buildCertificateUser(username) {
  const { cert, key } = issueCertificate(username);
  return { 'client-certificate-data': cert.toString('base64'), 'client-key-data': key.toString('base64') };
}

function listCertificateFlags(username) {
  const { certFile, keyFile } = issueCertificate(username);
  return ['--client-certificate', certFile, '--client-key', keyFile];
}

const buildOidcUser = (config) => ({
  'auth-provider': {
    name: 'oidc',
    config: {
      'idp-issuer-url': `https://${gateways.httpsAddress}/oidc`,
      'idp-certificate-authority-data': env.cluster.caData,
      'client-id': 'kubernetes',
      'client-secret': PASSWORD,
      ...config,
    },
  },
});

/** The identity with which a request for the node `nodeName` reached the API server, and the proxy that it passed. */
async function observeClient(runClient) {
  const nodeName = randomUUID();
  gateways.routes.length = 0;
  const { code, stderr } = await runClient(nodeName);
  // The API server logs a request after its response, so a later request marks the end of the log.
  const marker = randomUUID();
  await env.cluster.api.get(`/api/v1/nodes?labelSelector=${marker}`);
  const log = await waitUntil('the audit log', () =>
    [readFileSync(env.cluster.auditLog, 'utf8')].find((text) => text.includes(marker)),
  );
  const line = log.split('\n').find((candidate) => candidate.includes(`/nodes/${nodeName}`));
  const { user, impersonatedUser } = line ? JSON.parse(line) : {};
  return { code, stderr, identity: user?.username && (impersonatedUser ?? user), route: gateways.routes[0] };
}

/** A case has the arguments of `buildKubeconfig`, or else `files` with the contents of each kubeconfig. */
function compareWithKubectl({ flags = [], variables = {}, files, ...fields }) {
  const paths = (files ?? [buildKubeconfig(fields)]).map((contents) => writeFile(contents));
  // KUBERNETES_MASTER replaces localhost:8080, which kubectl tries when it finds no server.
  const processEnv = createIsolatedEnv({
    KUBECONFIG: paths.join(delimiter),
    KUBERNETES_MASTER: env.cluster.endpoint,
    ...variables,
  });
  const observeCommand = (command, args) =>
    observeClient((nodeName) => runCommand(command, [...args, nodeName, ...flags], { env: processEnv }));
  return {
    observeKubectl: () => observeCommand('kubectl', ['get', 'node']),
    observeSpillway: () => observeCommand(process.execPath, [CLI_PATH, 'plan']),
  };
}

describe('kubectl and Spillway', () => {
  // biome-ignore format: one case per line
  test.each([
    ['a token', 'alice', () => ({})],
    ['JSON with tabs', 'alice', () => ({ files: [JSON.stringify(buildKubeconfig(), null, '\t')] })],
    ['UTF-16 with CRLF', 'alice', () => ({ files: [Buffer.from(`\ufeff${stringify(buildKubeconfig()).replaceAll('\n', '\r\n')}`, 'utf16le')] })],
    ['YAML 1.1, a merge key, a repeated key and a second document', 'alice', () => ({ files: [`base: &base {server: "${env.cluster.endpoint}"}\ncurrent-context: other\n${stringify(omit(buildKubeconfig(), ['clusters']))}clusters: [{name: main, cluster: {<<: *base, insecure-skip-tls-verify: yes}}]\n---\nusers: 1\n`] })],
    ['null fields and invalid entries that are not selected', 'alice', () => {
      const config = buildKubeconfig({ user: { token: issueToken('alice'), exec: null, tokenFile: '', 'as-groups': null }, preferences: null });
      config.contexts.push({ name: 'empty', context: { cluster: '', user: '' } }, { name: 'bare', context: null }, null);
      config.clusters.push({ name: 'empty', cluster: { 'certificate-authority': 'missing' } });
      config.users.push({ name: 'empty', user: { exec: {} } }, { name: 'gcp', user: { 'auth-provider': { name: 'gcp' } } });
      return { files: [config] };
    }],
    ['several files, of which the first defines each entry', 'alice', () => ({ files: ['# empty', { users: buildKubeconfig().users, clusters: null }, buildKubeconfig({ user: { as: 'bob' } })] })],
    ['relative certificate files', 'carol', () => {
      const { cert, key } = issueCertificate('carol', ['a', 'b']);
      const [certName, keyName, authorityName] = [cert, key, env.cluster.authority.root.cert].map((pem) => basename(writeFile(pem)));
      return { cluster: { ...NO_AUTHORITY, 'certificate-authority': authorityName }, user: { 'client-certificate': certName, 'client-key': keyName } };
    }],
    ["the system's certificate authorities", 'alice', () => ({ cluster: NO_AUTHORITY, variables: { SSL_CERT_FILE: env.cluster.authority.root.certFile } })],
    ['both token and tokenFile', 'file', () => ({ user: { token: issueToken('alice'), tokenFile: writeFile(`${issueToken('file')}\r\n`) } })],
    ['impersonation', 'zoë', () => ({ user: buildAdmin({ as: 'zoë', 'as-uid': '42', 'as-groups': ['a', 'b, c', 'd'], 'as-user-extra': { 'example.com/scope(s)': ['read', 'write'] } }) })],
    ['a path prefix and a trailing slash', 'alice', () => ({ cluster: { server: `${getGatewayServer()}/` } })],
    ['a username and a password', 'basic', () => ({ cluster: { server: getGatewayServer(), 'disable-compression': true }, user: { username: 'basic', password: PASSWORD } })],
    ['a password in the server URL', 'basic', () => ({ cluster: { server: getGatewayServer().replace('//', `//basic:${encodeURIComponent(PASSWORD)}@`) } })],
    ['a server without a scheme, which gets no credentials', 'plain-http', () => ({ cluster: { server: gateways.httpAddress } })],
    ['an IP address as tls-server-name', 'alice', () => ({ cluster: { server: getServer('localhost'), 'tls-server-name': '127.0.0.1' } })],
    ['an exec plugin of v1beta1 with args and env', 'plugin', () => {
      const token = issueToken('plugin');
      return { user: buildExecUser(formatPrintCommand({ token: '$1$TAIL' }, EXEC_V1BETA1), { apiVersion: EXEC_V1BETA1, interactiveMode: undefined, args: [token.slice(0, 8)], env: [{ name: 'TAIL', value: token.slice(8) }] }), variables: { TAIL: 'overridden' } };
    }],
    ['an exec plugin that prints a client certificate', 'plugin', () => {
      const { cert, key } = issueCertificate('plugin');
      return { user: buildExecUser(formatPrintCommand({ clientCertificateData: String(cert), clientKeyData: String(key) })) };
    }],
    ['a client certificate beside an exec plugin', 'carol', () => ({ user: { ...buildCertificateUser('carol'), ...buildExecUser('exit 1') } })],
    ['a valid id-token', 'oidc', () => ({ user: buildOidcUser({ 'id-token': env.cluster.issueToken('oidc', [], createIdToken('valid', 3600)).token }) })],
    ['--server and --token, and no kubeconfig', 'flag', () => ({ files: [], flags: ['-s', env.cluster.endpoint, '--token', issueToken('flag'), '--certificate-authority', env.cluster.authority.root.certFile] })],
    ['--cluster and --user, and no context', 'alice', () => ({ contexts: [], 'current-context': '', flags: ['--cluster=main', '--user=main', '-n', 'other', '--cache-dir', `${writeFile('')}-cache`, '--request-timeout=30', '--disable-compression'] })],
    ['--token and an exec plugin', 'flag', () => ({ user: buildExecUser('exit 1'), flags: ['--token', issueToken('flag')] })],
    ['--token and a tokenFile', 'file', () => ({ user: { tokenFile: writeFile(issueToken('file')) }, flags: ['--token', issueToken('flag')] })],
    ['--token and a client certificate', 'carol', () => ({ user: buildCertificateUser('carol'), flags: ['--token', issueToken('flag')] })],
    ['--token and a user that does not exist', 'flag', () => ({ users: [], flags: ['--token', issueToken('flag')] })],
    ['--client-certificate and a token', 'flag', () => ({ flags: listCertificateFlags('flag') })],
    ['--username and --password', 'basic', () => ({ user: {}, flags: ['--server', getGatewayServer(), '--username', 'basic', '--password', PASSWORD] })],
    ['--as, --as-uid and --as-group', 'bob', () => ({ user: buildAdmin({ as: 'eve', 'as-groups': ['old'] }), flags: ['--as', 'bob', '--as-uid', '7', '--as-group', 'a', '--as-group=b,c'] })],
    ['--insecure-skip-tls-verify, which replaces the authority', 'alice', () => ({ cluster: { 'tls-server-name': 'wrong' }, flags: ['--insecure-skip-tls-verify'] })],
    ['--server, which replaces tls-server-name', 'alice', () => ({ cluster: { 'tls-server-name': 'wrong' }, flags: ['--server', env.cluster.endpoint] })],
    ['HTTPS_PROXY', 'alice', () => ({ cluster: buildProxiedCluster(), variables: { HTTPS_PROXY: getHttpProxy(), NO_PROXY: `.${PROXIED_HOST},${PROXIED_HOST}:1` } }), 'http'],
    ['https_proxy without a scheme', 'alice', () => ({ variables: { https_proxy: getHttpProxy().replace('http://', '') }, flags: ['-s', getServer(PROXIED_HOST), '--tls-server-name', 'localhost'] }), 'http'],
    ['HTTP_PROXY', 'plain-http', () => ({ cluster: { server: `http://${PROXIED_HOST}` }, variables: { HTTP_PROXY: getHttpProxy() } }), 'http'],
    ['HTTPS_PROXY and a loopback server', 'alice', () => ({ variables: { HTTPS_PROXY: getHttpProxy() } })],
    // 0.0.0.0 reaches the loopback server, but is not a loopback address.
    ['a CIDR range in no_proxy', 'alice', () => ({ cluster: buildProxiedCluster('0.0.0.0'), variables: { HTTPS_PROXY: getHttpProxy(), no_proxy: 'other, 0.0.0.0/8' } })],
    ['an https proxy-url, which takes precedence', 'carol', () => ({ cluster: { ...buildProxiedCluster(), 'proxy-url': getProxyUrl('https', gateways.httpsAddress) }, user: buildCertificateUser('carol'), variables: { HTTPS_PROXY: getHttpProxy(), NO_PROXY: '*' } }), 'https'],
    ['a socks5 proxy-url and a host name', 'alice', () => ({ cluster: { ...buildProxiedCluster(), 'proxy-url': getProxyUrl('socks5', gateways.socksAddress) } }), 'socks5'],
    ['a socks5 proxy-url and an IP address', 'carol', () => ({ cluster: { 'proxy-url': getProxyUrl('socks5', gateways.socksAddress) }, user: buildCertificateUser('carol') }), 'socks5'],
  ].map(([name, username, createCase, route]) => ({ name, username, createCase, route })))(
    'connect as the same identity with $name',
    async ({ username, createCase, route }) => {
      const { observeKubectl, observeSpillway } = compareWithKubectl(createCase());

      const [expected, actual] = [await observeKubectl(), await observeSpillway()];

      expect([expected.identity?.username, expected.route], expected.stderr).toEqual([username, route]);
      expect([actual.identity, actual.route], actual.stderr).toEqual([expected.identity, route]);
    },
  );

  // biome-ignore format: one case per line
  test.each([
    ['a repeated name', 2, 'defines the user "main" more than once', () => ({ users: [...buildKubeconfig().users, ...buildKubeconfig().users] })],
    ['a field of the wrong type', 2, 'users[0].user["as-groups"]: expected array', () => ({ user: buildAdmin({ as: 'bob', 'as-groups': PASSWORD }) })],
    ['invalid YAML', 2, 'invalid YAML on line', () => ({ files: [`users:\n- user: {password: "${PASSWORD}\n`] })],
    ['an authority and insecure-skip-tls-verify', 2, 'both certificate-authority-data and insecure-skip-tls-verify', () => ({ cluster: { 'insecure-skip-tls-verify': true } })],
    ['a token and a password', 2, 'both token and username', () => ({ flags: ['--username=basic', '--password', PASSWORD] })],
    ['--client-certificate and client-certificate-data', 2, 'both client-certificate and client-certificate-data', () => ({ user: buildCertificateUser('carol'), flags: listCertificateFlags('flag') })],
    ['a certificate without a key', 2, 'client-certificate is set without client-key', () => ({ flags: listCertificateFlags('carol').slice(0, 2) })],
    ["another certificate's key", 2, 'not a PEM key pair', () => ({ user: { ...buildCertificateUser('carol'), 'client-key-data': buildCertificateUser('dave')['client-key-data'] } })],
    ['--as-group without --as', 2, 'as-groups is set without as', () => ({ user: buildAdmin(), flags: ['--as-group=a'] })],
    ['a missing tokenFile', 2, 'cannot read tokenFile', () => ({ user: { tokenFile: 'missing' } })],
    ['an ftp proxy-url', 2, 'proxy-url is not an http, https or socks5 URL', () => ({ cluster: { 'proxy-url': getProxyUrl('ftp', gateways.httpAddress) } })],
    ['the gcp auth provider', 2, 'use its exec plugin', () => ({ user: { 'auth-provider': { name: 'gcp' } } })],
    ['a wrong proxy password', 1, 'through the proxy 127.0.0.1', () => ({ cluster: { 'proxy-url': getProxyUrl('http', gateways.httpAddress, `${PASSWORD}?`) } })],
    ['a wrong tls-server-name', 1, 'cannot verify the certificate', () => ({ cluster: { 'tls-server-name': 'wrong' } })],
    ['no authority', 1, 'cannot verify the certificate', () => ({ cluster: NO_AUTHORITY })],
    ['a missing exec plugin', 1, 'was not found: Run brew install', () => ({ user: buildExecUser('', { command: 'missing-plugin', installHint: 'Run brew install\nmissing-plugin\n' }) })],
    ['an exec plugin that fails', 1, 'exited with 7', () => ({ user: buildExecUser(`${formatPrintCommand({ token: issueToken('plugin') })}\nexit 7`) })],
    ['an exec plugin that prints a bare token', 1, 'printed no ExecCredential', () => ({ user: buildExecUser(`echo ${PASSWORD}`) })],
    ['an exec plugin of another version', 1, 'another apiVersion', () => ({ user: buildExecUser(formatPrintCommand({ token: issueToken('plugin') }, EXEC_V1BETA1)) })],
    ['interactiveMode Always without a terminal', 1, 'stdin is not a terminal', () => ({ user: buildExecUser(formatPrintCommand({ token: issueToken('plugin') }), { interactiveMode: 'Always' }) })],
    ['a revoked refresh-token', 1, 'the id-token cannot be refreshed', () => ({ user: buildOidcUser({ 'refresh-token': 'revoked' }) })],
  ])('both refuse %s', async (_, code, expectedText, createCase) => {
    const { observeKubectl, observeSpillway } = compareWithKubectl(createCase());

    const [expected, actual] = [await observeKubectl(), await observeSpillway()];

    expect(expected).toMatchObject({ code: 1, identity: undefined });
    expect(actual).toMatchObject({ code, identity: undefined, stderr: expect.stringContaining(expectedText) });
    expect(actual.stderr).toMatch(/^spillway: .+\. Fix: .+\n$/);
    expect(actual.stderr).not.toMatch(/p(@|%40)ss/);
  });

  test('give an exec plugin the same KUBERNETES_EXEC_INFO', async () => {
    const script = `printf %s "$KUBERNETES_EXEC_INFO" >exec-info\n${formatPrintCommand({ token: issueToken('plugin') })}`;
    const extensions = [{ name: 'client.authentication.k8s.io/exec', extension: { audience: ['a'], ttl: 5 } }];
    const { observeKubectl, observeSpillway } = compareWithKubectl({
      cluster: { ...buildProxiedCluster(), 'proxy-url': getHttpProxy(), extensions },
      user: buildExecUser(script, { provideClusterInfo: true }),
      flags: ['--disable-compression'],
    });
    await observeKubectl();
    const expected = JSON.parse(readFile('exec-info'));
    writeFile('', 'exec-info');

    await observeSpillway();

    expect(expected.spec.cluster.config).toEqual(extensions[0].extension);
    expect(JSON.parse(readFile('exec-info'))).toEqual(expected);
  });

  test('share the tokens of an OIDC refresh through the kubeconfig', async () => {
    const user = buildOidcUser({ 'id-token': createIdToken('expired', -1), 'refresh-token': 'refresh-0' });
    const { observeKubectl, observeSpillway } = compareWithKubectl({
      files: [JSON.stringify(buildKubeconfig({ user }))],
    });

    const observations = [await observeSpillway(), await observeKubectl(), await observeSpillway()];

    expect(observations.map(({ identity, stderr }) => identity?.username ?? stderr)).toEqual(
      Array(3).fill('oidc-refreshed'),
    );
    expect(gateways.provider.refreshCount).toBe(1);
  });
});

test.each([
  ['http', getHttpProxy],
  ['socks5', () => getProxyUrl('socks5h', gateways.socksAddress)],
])('a drain uses one tunnel of the %s proxy, and one run of its exec plugin', async (route, getProxy) => {
  await env.addNodes('a', 'b');
  await env.cluster.placeWorkloads([{ manifest: buildDeployment('web'), on: { a: 3, b: 1 } }]);
  const user = buildExecUser(
    `echo plugin ran >&2\n${formatPrintCommand({ token: issueToken('spillway', ['spillway']) })}`,
  );
  const kubeconfig = writeFile(buildKubeconfig({ cluster: buildProxiedCluster(), user }));
  const checkInvariants = await env.watchInvariants('a');
  gateways.routes.length = 0;

  const { code, stderr } = await env.runCli(['drain', 'a'], {
    env: { KUBECONFIG: kubeconfig, HTTPS_PROXY: getProxy() },
  });

  expect([code, (await checkInvariants()).evictions.length, gateways.routes], stderr).toEqual([0, 3, [route]]);
  expect(stderr.match(/plugin ran/g)).toHaveLength(1);
});

test("an exec plugin's device code is shown while the plugin waits for the login", async () => {
  await env.addNodes('a');
  const login = 'echo enter code ABCD-1234 >&2\nuntil test -f logged-in; do sleep 0.05; done';
  const user = buildExecUser(`${login}\n${formatPrintCommand({ token: issueToken('spillway', ['spillway']) })}`);
  const running = env.runCli(['plan', 'a', '--kubeconfig', writeFile(buildKubeconfig({ user }))]);

  await captureStderr(running).waitForText('enter code ABCD-1234');
  writeFile('', 'logged-in');

  expect(await running).toMatchObject({ code: 0 });
});

test('an exec plugin reads from the terminal, and nothing is drawn over its prompt', async () => {
  await env.addNodes('a');
  // The screen would be drawn after a second without output.
  const prompt = `printf 'MFA ' >&2; sleep 1.3; printf 'code: ' >&2; read code`;
  const user = buildExecUser(`${prompt}\n${formatPrintCommand({ token: '$code' })}`, { interactiveMode: 'Always' });
  const ptyScript = 'import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))';
  const args = [process.execPath, CLI_PATH, 'plan', 'a', '--kubeconfig', writeFile(buildKubeconfig({ user }))];
  const running = runCommand('python', ['-c', ptyScript, ...args], { keepStdinOpen: true });
  let output = '';
  running.child.stdout.on('data', (chunk) => {
    output += chunk;
  });

  await waitUntil('the prompt', () => output.includes('code: '));
  expect(stripVTControlCharacters(output)).toBe('MFA code: ');
  running.child.stdin.write(`${issueToken('spillway', ['spillway'])}\n`);

  expect(await running).toMatchObject({ code: 0 });
});

describe('credentials that rotate during a drain are used for its rollback:', () => {
  function writeCertificateFiles(username) {
    const { cert, key } = issueCertificate(username, ['spillway']);
    return { 'client-certificate': writeFile(cert, 'rotating.crt'), 'client-key': writeFile(key, 'rotating.key') };
  }
  function writeExecCredential(status) {
    writeFile(formatExecCredential(status), 'rotating.json');
    return buildExecUser('cat rotating.json');
  }
  const issueSpillwayToken = (username) => issueToken(username, ['spillway']);

  // biome-ignore format: one case per line
  test.each([
    ['tokenFile, after a 401', (username) => ({ tokenFile: writeFile(issueSpillwayToken(username), 'rotating.token') }), true],
    ['an exec plugin, after a 401', (username) => writeExecCredential({ token: issueSpillwayToken(username) }), true],
    ['client certificate files, after a 401', writeCertificateFiles, true],
    ["an exec plugin's certificate, at its expirationTimestamp", (username) => {
      const { cert, key } = issueCertificate(username, ['spillway']);
      return writeExecCredential({ clientCertificateData: String(cert), clientKeyData: String(key), expirationTimestamp: new Date().toISOString() });
    }, false],
  ])('%s', async (_, writeCredentials, isRevoked) => {
    await env.addNodes('a', 'b');
    await placePdbBlockedPod(env, 'a');
    const kubeconfig = writeFile(buildKubeconfig({ cluster: { server: env.proxy.endpoint }, user: writeCredentials('spillway-old') }));
    const checkInvariants = await env.watchInvariants('a');
    const running = env.runCli(['drain', 'a', '--json'], { env: { KUBECONFIG: kubeconfig } });
    await captureStderr(running).waitForText('blocked by PDB');
    const observer = await env.cluster.startObserver({ user: 'spillway-new' });

    writeCredentials('spillway-new');
    env.interceptKubernetes(({ username }) => isRevoked && username === 'spillway-old' && { status: 401, body: 'Unauthorized' });
    running.child.kill('SIGINT');
    const { report, stderr } = await running;

    await checkInvariants();
    expect([report.outcome, await listCordonedNodes(env)], stderr).toEqual(['aborted', []]);
    expect((await observer.finish()).writes).toContainEqual(expect.objectContaining({ verb: 'patch', name: 'a' }));
  });
});
