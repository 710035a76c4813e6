// One user's requests, as the API server's audit log recorded them.
import { createReadStream, statSync } from 'node:fs';
import { text } from 'node:stream/consumers';

const WRITE_VERBS = ['create', 'update', 'patch', 'delete', 'deletecollection'];
/** A group with this prefix has no permissions. It tells the requests of one user's CLI runs apart. */
export const RUN_GROUP_PREFIX = 'testenv:run:';

/** The resourceVersion that a node or pod update produced. A patch that changes nothing returns its precondition. */
function getResultVersion({ requestObject, responseObject }) {
  const version = responseObject?.metadata?.resourceVersion;
  return version && version !== requestObject?.metadata?.resourceVersion ? Number(version) : undefined;
}

function toRequest(entry) {
  const { verb, requestURI, objectRef = {}, requestObject, responseStatus, requestReceivedTimestamp } = entry;
  const query = new URLSearchParams(requestURI.split('?')[1]);
  const options = requestObject?.deleteOptions ?? requestObject ?? {};
  const gracePeriodSeconds = options.gracePeriodSeconds ?? query.get('gracePeriodSeconds');
  return {
    verb,
    resource: objectRef.resource,
    subresource: objectRef.subresource,
    namespace: objectRef.namespace,
    name: objectRef.name,
    path: requestURI,
    runId: entry.user.groups?.find((group) => group.startsWith(RUN_GROUP_PREFIX))?.slice(RUN_GROUP_PREFIX.length),
    code: responseStatus?.code,
    at: Date.parse(requestReceivedTimestamp),
    dryRun: query.has('dryRun') || Boolean(options.dryRun?.length),
    resultVersion: getResultVersion(entry),
    uid: options.preconditions?.uid ?? options.metadata?.uid,
    gracePeriodSeconds: gracePeriodSeconds === null ? undefined : Number(gracePeriodSeconds),
  };
}

// An access review is a POST, but changes nothing.
export const isWrite = ({ verb, resource, dryRun }) =>
  WRITE_VERBS.includes(verb) && !dryRun && !resource?.endsWith('reviews');
export const isEviction = (request) => isWrite(request) && request.subresource === 'eviction' && request.code < 300;
export const isPodDelete = (request) =>
  isWrite(request) && request.resource === 'pods' && request.verb.startsWith('delete') && request.code < 300;

/** Returns a function that reads the requests, from now on, of users whose name starts with `user`. */
export function followAuditLog(auditLog, user) {
  const since = Date.now();
  const startOffset = statSync(auditLog).size;
  return async () => {
    const lines = (await text(createReadStream(auditLog, { start: startOffset }))).split('\n').slice(0, -1);
    const entries = lines.filter((line) => line.startsWith('{"kind":"Event"')).map((line) => JSON.parse(line));
    // A watch is logged when it starts and again when it ends.
    const entriesById = new Map(entries.map((entry) => [entry.auditID, entry]));
    return [...entriesById.values()]
      .filter((entry) => entry.user.username?.startsWith(user))
      .map(toRequest)
      .filter((request) => request.at >= since)
      .sort((a, b) => a.at - b.at);
  };
}
