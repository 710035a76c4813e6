// The endpoint of every AWS client. It records and authorizes each call, injects faults, then runs or forwards it.
//
// A service is a table of operations. `targets(input)` returns the resources that IAM evaluates. If `run(input,
// request)` is absent or returns nothing, the call goes to moto, and `transformResponse(body)` corrects moto's
// response.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { createInterceptors } from './interceptors.ts';
import { AwsError, getProtocol } from './protocols.ts';

export async function startEndpoint(cloud, port, services) {
  const interceptors = createInterceptors();

  async function handleCall(request) {
    const scope = /Credential=([^/]+)\/[^/]+\/[^/]+\/([^/]+)\//.exec(request.headers.authorization ?? '');
    const [, accessKeyId, service] = scope ?? [];
    const protocol = getProtocol(service);
    const { action, input } = protocol.decode(request);
    const operation = services[service]?.[action];
    const { principal, functionName } = cloud.iam.getIdentity(accessKeyId) ?? { principal: 'admin' };
    const call = { principal, functionName, service, action, input, at: Date.now() };
    const index = cloud.calls.push(call) - 1;

    async function runOperation() {
      const output = await operation?.run?.(input, request);
      if (output) return protocol.encode(action, output);
      const reply = await cloud.moto.forward(request);
      if (!operation?.transformResponse) return reply;
      return { status: reply.status, body: operation.transformResponse(reply.body.toString()) };
    }

    let fault;
    try {
      fault = await interceptors.getFault({ ...call, index });
      if (fault) call.fault = fault;
      if (fault?.code) throw new AwsError(fault.code, fault.message ?? fault.code, fault.status);
      if (principal !== 'admin') {
        if (!operation?.targets)
          throw new Error(`The resource of ${service}:${action} is not supported by the test environment`);
        cloud.iam.authorize(principal, `${service}:${operation.permission ?? action}`, await operation.targets(input));
      }
      if (fault === 'repeat') await runOperation();
      const reply = await runOperation();
      return fault === 'lose-response' ? undefined : reply;
    } catch (error) {
      const isAwsError = error instanceof AwsError;
      if (!isAwsError) cloud.background.report(error);
      const awsError = isAwsError ? error : new AwsError('TestEnvironmentError', error.message);
      call.error = awsError.name;
      return fault === 'lose-response' ? undefined : protocol.encodeError(awsError);
    }
  }

  const server = createServer({ keepAliveTimeout: 0 }, async (incoming, response) => {
    const body = await buffer(incoming).catch(() => undefined);
    if (!body) return;
    const request = { method: incoming.method, url: incoming.url, headers: incoming.headers, body };
    const reply = await cloud.background.start(() => cloud.customResources.receive(request) ?? handleCall(request));
    if (reply) response.writeHead(reply.status, reply.headers).end(reply.body);
    else response.destroy();
  });
  await once(server.listen({ port, host: '127.0.0.1', backlog: 4096 }), 'listening');

  return {
    intercept: interceptors.add,
    reset: interceptors.clear,
    async stop() {
      server.close();
      server.closeAllConnections();
      await once(server, 'close');
    },
  };
}
