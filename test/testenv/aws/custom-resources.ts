// CloudFormation's side of the custom resource protocol. moto's needs Docker and knows only Create.
import { randomUUID } from 'node:crypto';
import { AwsError } from './protocols.ts';

const RESPONSE_PATH = '/custom-resource-response/';
const RESPONSE_LIMIT_BYTES = 4096;

// Providers get every number and boolean as a string.
const stringifyValues = (properties) =>
  JSON.parse(JSON.stringify(properties), (_key, value) => (typeof value === 'object' ? value : String(value)));

function validateResponse(body, event) {
  if (body.length > RESPONSE_LIMIT_BYTES) return 'Response object is too long';
  const response = JSON.parse(body);
  const mismatchedKey = ['RequestId', 'StackId', 'LogicalResourceId'].find((key) => response[key] !== event[key]);
  if (mismatchedKey) return `Invalid ${mismatchedKey}`;
  if (response.Status !== 'SUCCESS') return `Received response status [${response.Status}]: ${response.Reason}`;
  if (!response.PhysicalResourceId) return 'Invalid PhysicalResourceId';
}

export function createCustomResources(cloud) {
  const pendingResponses = new Map();
  return {
    /** Resolves to the physical ID that the provider reports. */
    async send(requestType, resource, previous) {
      const { ServiceToken, ServiceTimeout = 3600 } = resource.properties;
      const requestId = randomUUID();
      const event = {
        RequestType: requestType,
        ServiceToken,
        ResponseURL: cloud.endpoint + RESPONSE_PATH + requestId,
        StackId: resource.stackId,
        RequestId: requestId,
        LogicalResourceId: resource.logicalId,
        PhysicalResourceId: (previous ?? resource).physicalId,
        ResourceType: resource.type,
        ResourceProperties: stringifyValues(resource.properties),
        OldResourceProperties: previous && stringifyValues(previous.properties),
      };
      const createError = (reason) =>
        new AwsError('ValidationError', `${requestType} of ${resource.logicalId}: ${reason}`);
      const { promise, resolve, reject } = Promise.withResolvers();
      pendingResponses.set(RESPONSE_PATH + requestId, resolve);
      const cancelTimeout = cloud.background.schedule(ServiceTimeout * 1000, () =>
        reject(createError('no response within ServiceTimeout')),
      );
      // CloudFormation would wait for ServiceTimeout here. Failing at once shows the provider's error.
      cloud.lambda
        .invoke(ServiceToken, event)
        .then(({ error }) => error && reject(createError(`the provider failed: ${JSON.stringify(error)}`)), reject);
      const body = await promise.finally(cancelTimeout);
      const validationError = validateResponse(body, event);
      if (validationError) throw createError(validationError);
      return JSON.parse(body).PhysicalResourceId;
    },

    /** Answers a request to a ResponseURL, and returns nothing for any other. */
    receive({ method, url, body }) {
      if (!url.startsWith(RESPONSE_PATH)) return;
      if (method !== 'PUT' || !pendingResponses.has(url)) return { status: 403 };
      pendingResponses.get(url)(body);
      return { status: 200 };
    },
  };
}
