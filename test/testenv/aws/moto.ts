// moto stores the stacks, their assets and their resources, and handles every call that the simulator does not.
import { once } from 'node:events';
import { request as httpRequest } from 'node:http';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { memoize } from 'es-toolkit';
import { createIsolatedEnv, reservePort, startProcess, waitUntil } from '../processes.ts';
import { region } from './account.ts';
import { AwsError } from './protocols.ts';

const LAUNCHER_PATH = join(import.meta.dirname, 'moto-server.py');

// moto reads the service and Region from the signature's scope, and checks nothing else.
const buildAuthHeaders = (service) => ({
  authorization: `AWS4-HMAC-SHA256 Credential=testing/20270101/${region}/${service}/aws4_request, SignedHeaders=host, Signature=0`,
});

/** Returns at once: only the first call that needs moto waits for it to listen. */
export async function startMoto({ endpointPort, directory }) {
  const port = await reservePort();
  const server = startProcess('python', [LAUNCHER_PATH, '-H', '127.0.0.1', '-p', String(port)], {
    logFile: join(directory, 'moto.log'),
    env: createIsolatedEnv({
      // Its interpreter sends Lambda tasks to this port.
      MOTO_PORT: String(endpointPort),
      MOTO_EC2_LOAD_DEFAULT_AMIS: 'false',
      VALIDATE_LAMBDA_S3: 'false',
    }),
  });

  async function sendRequest({ method = 'POST', url = '/', headers = {}, body = '' }) {
    const { expect: _expect, 'transfer-encoding': _encoding, ...forwardedHeaders } = headers;
    const outgoing = httpRequest({
      host: '127.0.0.1',
      port,
      method,
      path: url,
      agent: false,
      headers: { ...forwardedHeaders, connection: 'close', 'content-length': Buffer.byteLength(body) },
    });
    const [response] = await once(outgoing.end(body), 'response');
    return { status: response.statusCode, headers: response.headers, body: await buffer(response) };
  }

  const waitUntilListening = memoize(() =>
    waitUntil('moto to listen', () => sendRequest({ method: 'GET', url: '/moto-api/config' }), { timeoutMs: 90_000 }),
  );
  const forwardRequest = (request) => waitUntilListening().then(() => sendRequest(request));

  async function fetchBody(request) {
    const { status, body } = await forwardRequest(request);
    if (status < 300) return body;
    const code = /<Code>(.*?)<|"__type": ?"(.*?)"/.exec(body)?.slice(1).find(Boolean);
    throw new AwsError(code ?? 'MotoError', `moto answered ${status}: ${body.toString().slice(0, 2000)}`);
  }

  const postJson = (url, headers, document) =>
    fetchBody({
      url,
      headers: { 'content-type': 'application/x-amz-json-1.0', ...headers },
      body: JSON.stringify(document),
    });

  return {
    forward: forwardRequest,
    endpoint: () => waitUntilListening().then(() => `http://127.0.0.1:${port}`),
    stop: () => server.stop(),
    configure: (settings) => postJson('/moto-api/config', {}, settings),
    readObject: (path) => fetchBody({ method: 'GET', url: path, headers: buildAuthHeaders('s3') }),
    callJson: async (service, target, input) =>
      JSON.parse(await postJson('/', { ...buildAuthHeaders(service), 'x-amz-target': target }, input)),
  };
}
