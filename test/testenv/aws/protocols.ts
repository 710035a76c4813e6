// The server side of AWS's wire formats: requests become `{action, input}`, and results or errors become replies.
import { randomUUID } from 'node:crypto';

/** An error that the real service would return. Any other error is a bug in the simulator. */
export class AwsError extends Error {
  constructor(code, message, status = 400) {
    super(message);
    this.name = code;
    this.status = status;
  }
}

export function paginate(items, size, token) {
  const start = Number(token ?? 0);
  const end = start + Number(size);
  return { items: items.slice(start, end), next: end < items.length ? String(end) : undefined };
}

// `Filters.member.1.Values.member.2` and EC2's `Filter.1.Value.2` both become nested arrays.
function decodeQuery({ body }) {
  const input = {};
  for (const [key, value] of new URLSearchParams(body.toString())) {
    const path = key.split('.').filter((part) => part !== 'member');
    const steps = path.map((part) => (/^\d+$/.test(part) ? part - 1 : part));
    let parent = input;
    for (const [index, step] of steps.slice(0, -1).entries()) {
      parent = parent[step] ??= typeof steps[index + 1] === 'number' ? [] : {};
    }
    // An empty list is encoded as an empty string.
    if (value !== '' || steps.length > 1) parent[steps.at(-1)] = value;
  }
  const { Action: action, Version: _version, ...members } = input;
  return { action, input: members };
}

export function toXml(value, itemTag) {
  if (Array.isArray(value)) return value.map((item) => toXml({ [itemTag]: item }, itemTag)).join('');
  if (value instanceof Date) return value.toISOString();
  if (typeof value !== 'object') return String(value).replace(/[<>&]/g, (character) => `&#${character.charCodeAt(0)};`);
  return Object.entries(value)
    .filter(([, member]) => member !== undefined)
    .map(([tag, member]) => `<${tag}>${toXml(member, itemTag)}</${tag}>`)
    .join('');
}

const buildXmlReply = (status, document, itemTag) => ({
  status,
  headers: { 'content-type': 'text/xml' },
  body: toXml(document, itemTag),
});

const buildJsonReply = (status, document, headers) => ({
  status,
  headers: { 'content-type': 'application/json', ...headers },
  body: JSON.stringify(document, function (key, value) {
    return this[key] instanceof Date ? this[key].getTime() / 1000 : value;
  }),
});

const query = {
  decode: decodeQuery,
  encode: (action, output) => buildXmlReply(200, { [`${action}Response`]: { [`${action}Result`]: output } }, 'member'),
  encodeError: ({ status, name, message }) =>
    buildXmlReply(status, { ErrorResponse: { Error: { Code: name, Message: message }, RequestId: randomUUID() } }),
};

const ec2Query = {
  decode: decodeQuery,
  encode: (action, output) =>
    buildXmlReply(200, { [`${action}Response`]: { requestId: randomUUID(), ...output } }, 'item'),
  encodeError: ({ status, name, message }) =>
    buildXmlReply(status, {
      Response: { Errors: { Error: { Code: name, Message: message } }, RequestID: randomUUID() },
    }),
};

const json = {
  decode: ({ headers, body }) => ({
    action: headers['x-amz-target']?.split('.').at(-1),
    input: JSON.parse(body.toString() || '{}'),
  }),
  encode: (_action, output) => buildJsonReply(200, output),
  encodeError: ({ status, name, message }) =>
    buildJsonReply(status, { __type: name, message }, { 'x-amzn-errortype': name }),
};

const createRestProtocol = (routes) => ({
  ...json,
  decode(request) {
    const path = request.url.split('?')[0];
    for (const [action, [method, pattern, parseInput]] of Object.entries(routes)) {
      const match = request.method === method && pattern.exec(path);
      if (match) return { action, input: parseInput(decodeURIComponent(match[1] ?? ''), request) };
    }
    return { action: `${request.method} ${path}`, input: {} };
  },
});

const lambda = {
  ...createRestProtocol({
    Invoke: [
      'POST',
      /^\/2015-03-31\/functions\/([^/]+)\/invocations$/,
      (FunctionName, { headers, body }) => ({
        FunctionName,
        InvocationType: headers['x-amz-invocation-type'],
        Payload: body.toString(),
      }),
    ],
    GetAccountSettings: ['GET', /^\/2016-08-19\/account-settings\/?$/, () => ({})],
  }),
  encode(action, output) {
    if (action !== 'Invoke') return buildJsonReply(200, output);
    if (output.queued) return { status: 202, headers: {}, body: '' };
    if (output.error) return buildJsonReply(200, output.error, { 'x-amz-function-error': 'Unhandled' });
    return buildJsonReply(200, output.result);
  },
};

const protocols = {
  autoscaling: query,
  cloudformation: query,
  ec2: ec2Query,
  eks: createRestProtocol({ DescribeCluster: ['GET', /^\/clusters\/([^/]+)$/, (name) => ({ name })] }),
  events: json,
  lambda,
  secretsmanager: json,
  sns: query,
  states: json,
  sts: query,
};

export const getProtocol = (service) => protocols[service] ?? createRestProtocol({});
