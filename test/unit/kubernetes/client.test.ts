// Retries and credential loads, against a scripted HTTP/2 server on loopback.
import { once } from 'node:events';
import { constants, createSecureServer } from 'node:http2';
import { expect, onTestFinished, test } from 'vitest';
import { openConnection } from '../../../functions/kubernetes/client.ts';
import { NODES } from '../../../functions/kubernetes/resources.ts';
import { createCertificateAuthority } from '../../testenv/kubernetes/certificates.ts';
import { createTempDirectory } from '../../testenv/processes.ts';

const authority = createCertificateAuthority(createTempDirectory('client'));

const createResponder =
  (status, retryAfter?, body = {}) =>
  (_, response) =>
    response
      .writeHead(status, retryAfter === undefined ? {} : { 'retry-after': retryAfter })
      .end(`${JSON.stringify(body)}\n`);
const resetStream = ({ stream }) => stream.close(constants.NGHTTP2_INTERNAL_ERROR);
const closeConnection = ({ stream }) => stream.session.destroy();
const sendGoaway = ({ stream }) => stream.session.destroy(new Error('shutdown'), constants.NGHTTP2_INTERNAL_ERROR);
const truncateBody = (request, response) => response.write('{', () => closeConnection(request));

/** Each request gets the next of `responders`, and then a 200. */
async function connectToServer(responders, { loadCredentials = async () => ({}), ...options } = {}) {
  const requests = [];
  const server = createSecureServer(authority.server, (request, response) =>
    (responders[requests.push(request.headers) - 1] ?? createResponder(200))(request, response),
  );
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const connection = openConnection(
    {
      server: `https://127.0.0.1:${server.address().port}`,
      certificateAuthority: authority.root.cert,
      loadCredentials,
    },
    options,
  );
  onTestFinished(async () => {
    await connection.close();
    server.close();
  });
  return { connection, client: connection.createClient(), requests };
}

const SEND_REQUEST = {
  get: (client) => client.get(NODES),
  create: (client) => client.create(NODES, {}),
  watch: (client) => client.watch(NODES, '1', new AbortController().signal, () => {}),
};

test.each([
  ['get', '429', createResponder(429, 0)],
  ['create', '429', createResponder(429, 0)],
  ['watch', '429', createResponder(429, 0)],
  ['create', '503', createResponder(503, 0)],
  ['get', 'a stream reset', resetStream],
  ['watch', 'an EOF', closeConnection],
  ['get', 'a GOAWAY', sendGoaway],
  ['get', 'a truncated body', truncateBody],
])('%s is retried after %s', async (verb, _, responder) => {
  const { client, requests } = await connectToServer([responder]);
  await SEND_REQUEST[verb](client);
  expect(requests).toHaveLength(2);
});

test.each([
  ['a 429 without Retry-After', createResponder(429)],
  ['a Retry-After that is a date', createResponder(503, new Date().toUTCString())],
  ['a 409', createResponder(409, 0)],
  ["a PDB's refusal", createResponder(429, 10, { details: { causes: [{ reason: 'DisruptionBudget' }] } })],
  ["a webhook's denial", createResponder(429, 10, { message: 'admission webhook "a" denied the request: no' })],
  ['an EOF', closeConnection],
  ['a 401 with unchanged credentials', createResponder(401)],
])('create is not retried after %s', async (_, responder) => {
  const { client, requests } = await connectToServer([responder]);
  await expect(SEND_REQUEST.create(client)).rejects.toMatchObject({ name: 'ClusterError' });
  expect(requests).toHaveLength(1);
});

test('a request is Throttled after 10 retries', async () => {
  const { client, requests } = await connectToServer(Array(20).fill(createResponder(429, 0)));
  await expect(client.get(NODES)).rejects.toMatchObject({ waitReason: { code: 'Throttled' } });
  expect(requests).toHaveLength(11);
});

test.each([
  ['a signal', {}, (connection) => connection.createClient(AbortSignal.timeout(1500))],
  ['limitRetries', {}, (connection) => connection.createClient().limitRetries(5000)],
  ['requestTimeoutMs', { requestTimeoutMs: 5000 }, (connection) => connection.createClient()],
])('%s ends the wait for a Retry-After of an hour', async (_, options, createClient) => {
  const { connection } = await connectToServer([createResponder(429, 3600)], options);
  await expect(createClient(connection).get(NODES)).rejects.toMatchObject({ waitReason: { code: 'Throttled' } });
});

test('concurrent requests share one load of the credentials, and one more after a 401', async () => {
  let loadCount = 0;
  const loadCredentials = async () => ({ authorization: `Bearer ${++loadCount}` });
  const rejectFirstToken = (request, response) =>
    createResponder(request.headers.authorization === 'Bearer 1' ? 401 : 200)(request, response);
  const { client, requests } = await connectToServer(Array(10).fill(rejectFirstToken), { loadCredentials });

  await Promise.all(Array.from({ length: 5 }, () => client.get(NODES)));

  expect([loadCount, requests.length]).toEqual([2, 10]);
});
