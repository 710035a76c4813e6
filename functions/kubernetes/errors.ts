import type { V1Status } from '@kubernetes/client-node';
import { attempt } from 'es-toolkit';
import { SECOND_MS } from '../api/duration.ts';
import { getErrorMessage, type Problem, SpillwayError } from '../api/errors.ts';
import type { WaitReason } from '../api/reason-codes.ts';
import { formatWaitClause, REASON_TEXTS, WAIT_DETAILS } from '../messages/wait-reasons.ts';
import { type ApiRequest, formatPermission } from './resources.ts';

export interface ErrorResponse {
  statusCode: number;
  message: string;
  causes: { reason?: string; message?: string }[];
  retryAfterMs?: number;
}

export const convertToProblem = (reason: WaitReason): Problem => ({
  code: reason.code,
  message: formatWaitClause(reason),
  remedy: REASON_TEXTS[reason.code].remedy,
});

/** A failed request to the API server, classified as a wait reason. */
export class ClusterError extends SpillwayError {
  override readonly name = 'ClusterError';
  readonly waitReason: WaitReason;
  readonly response?: ErrorResponse;

  constructor(waitReason: WaitReason, response?: ErrorResponse) {
    super(convertToProblem(waitReason));
    this.waitReason = waitReason;
    this.response = response;
  }
}

export const explainForbidden = (request: ApiRequest): WaitReason => ({
  code: 'Forbidden',
  object: `permission to ${formatPermission(request)}`,
  details: formatPermission(request),
});

function classifyResponse(server: string, request: ApiRequest, response: ErrorResponse): WaitReason {
  const { statusCode, message, causes } = response;
  // A webhook can return any status code, so the admission messages are matched first.
  const [, webhook, denial] = /admission webhook "([^"]+)" denied the request:? ?(.*)/s.exec(message) ?? [];
  if (webhook) return { code: 'WebhookDenied', object: `webhook ${webhook}`, details: denial };
  const [, policy, violation] = /ValidatingAdmissionPolicy '([^']+)'.* denied request: (.*)/s.exec(message) ?? [];
  if (policy) return { code: 'WebhookDenied', object: `admission policy ${policy}`, details: violation };
  const [, failedWebhook, failure] = /failed calling webhook "([^"]+)": (.*)/s.exec(message) ?? [];
  if (failedWebhook) return { code: 'WebhookUnavailable', object: `webhook ${failedWebhook}`, details: failure };

  if (causes.some(({ reason }) => reason === 'NamespaceTerminating'))
    return { code: 'NamespaceTerminating', object: `namespace ${request.namespace}` };
  if (statusCode === 403 && /disruptions allowed is negative|DisruptedPods map too big/.test(message)) {
    const object = `PDB ${request.namespace}/${/"([^"]+)"/.exec(message)?.[1]}`;
    return { code: 'BudgetOverdrawn', object, details: message };
  }
  if (statusCode === 401) return { code: 'Unauthorized', object: server, details: WAIT_DETAILS.unauthorized };
  if (statusCode === 403) return explainForbidden(request);
  if (statusCode === 429) return { code: 'Throttled' };
  if (statusCode === 409 || (statusCode === 504 && message.includes('due to conflicts'))) return { code: 'Conflict' };
  return { code: 'ApiError', details: `${statusCode} ${message}` };
}

export function createResponseError(
  server: string,
  request: ApiRequest,
  statusCode: number,
  body: string,
  retryAfterHeader: unknown,
): ClusterError {
  // API Priority and Fairness, and proxies, respond with plain text instead of a Status object.
  const { message = body, details } = attempt<V1Status, Error>(() => JSON.parse(body))[1] ?? {};
  // As in client-go, only a number of seconds is a valid Retry-After.
  const retryAfterMs = /^\d+$/.test(String(retryAfterHeader)) ? Number(retryAfterHeader) * SECOND_MS : undefined;
  const response = { statusCode, message, causes: details?.causes ?? [], retryAfterMs };
  return new ClusterError(classifyResponse(server, request, response), response);
}

export const createCredentialsError = (server: string, error: unknown) =>
  new ClusterError({ code: 'Unauthorized', object: server, details: getErrorMessage(error) });

export function createTransportError(server: string, error: unknown): ClusterError {
  if (error instanceof ClusterError) return error;
  const { code = '', name } = error as NodeJS.ErrnoException;
  // undici reports a proxy's refusal as an AbortError too, with this code.
  const isTimeout = name === 'TimeoutError' || (name === 'AbortError' && code !== 'UND_ERR_ABORTED');
  return new ClusterError({
    code: /CERT|UNABLE_TO_VERIFY/.test(String(code)) ? 'UntrustedCertificate' : 'ClusterUnreachable',
    object: server,
    details: isTimeout ? WAIT_DETAILS.noResponse : getErrorMessage(error) || code,
  });
}

/** Whether a PDB refused an eviction. */
export const isPdbRejection = ({ waitReason, response }: ClusterError) =>
  waitReason.code !== 'WebhookDenied' &&
  waitReason.code !== 'BudgetOverdrawn' &&
  (response?.causes.some(({ reason }) => reason === 'DisruptionBudget') ||
    response?.message.includes('more than one PodDisruptionBudget'));

export const hasStatusCode = (error: unknown, ...statusCodes: number[]): error is ClusterError =>
  error instanceof ClusterError && statusCodes.includes(error.response?.statusCode ?? 0);

export const isServerError = (error: unknown) =>
  error instanceof ClusterError && (error.response?.statusCode ?? 0) >= 500;

/** For `catch`: converts responses with these status codes to undefined. */
export const ignoreStatusCodes =
  (...statusCodes: number[]) =>
  (error: unknown): undefined => {
    if (!hasStatusCode(error, ...statusCodes)) throw error;
  };
