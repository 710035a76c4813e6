import { mergePermissions, type Permission } from '../api/permissions.ts';
import type { Client } from './client.ts';
import { ClusterError } from './errors.ts';
import { PERMISSIONS } from './rbac.ts';
import { EVENTS, formatPermission, type ResourceRef } from './resources.ts';

/** An admission plugin can also reject a write with a 403. Only the authorizer's message has this form. */
const AUTHORIZER_MESSAGE = /cannot \w+ resource/;

/** With OwnerReferencesPermissionEnforcement, a surge patch also needs the permission to delete the pod. */
const OWNER_REFERENCE_MESSAGE = /cannot set an ownerRef on a resource you can't delete/;

const isRead = (verb: string) => ['get', 'list', 'watch'].includes(verb);

/** The verb that the role lacks, if that is why a request with `verb` failed. */
function getDeniedVerb({ waitReason, response }: ClusterError, verb: string): string | undefined {
  if (waitReason.code !== 'Forbidden') return undefined;
  if (OWNER_REFERENCE_MESSAGE.test(response?.message ?? '')) return 'delete';
  return isRead(verb) || AUTHORIZER_MESSAGE.test(response?.message ?? '') ? verb : undefined;
}

interface Denial {
  /** The verb of the request. */
  verb: string;
  permission: Permission;
  error: ClusterError;
}

const isInFullRole = ({ verb, resource }: Permission) =>
  PERMISSIONS.some(
    ([ref, verbs]) => verbs.includes(verb) && formatPermission({ ...ref, verb }) === `${verb} ${resource}`,
  );

/**
 * Learns from a client's 403 responses which permissions are missing. A denied read or Event fails again without a
 * request. Each pass has its own tracker, so it uses a permission that has been granted since the last.
 */
export function trackPermissions(baseClient: Client) {
  const denials = new Map<string, Denial>();

  async function sendRequest<Result>(verb: string, ref: ResourceRef, send: () => Promise<Result>): Promise<Result> {
    const { namespace, name } = ref;
    const resource = ref.subresource ? `${ref.resource}/${ref.subresource}` : ref.resource;
    // A rule with `resourceNames` allows only some objects.
    const key = [verb, resource, namespace, name].join();
    const denial = denials.get(key);
    if (denial && (isRead(verb) || resource === EVENTS.resource)) throw denial.error;
    try {
      return await send();
    } catch (error) {
      const deniedVerb = error instanceof ClusterError && getDeniedVerb(error, verb);
      if (deniedVerb) denials.set(key, { verb, permission: { verb: deniedVerb, resource, namespace }, error });
      throw error;
    }
  }

  const wrapClient = (client: Client): Client => ({
    ...client,
    limitRetries: (timeoutMs) => wrapClient(client.limitRetries(timeoutMs)),
    async *listPages<Item>(ref: ResourceRef, limit?: number) {
      const pages = client.listPages<Item>(ref, limit);
      const readPage = () => sendRequest('list', ref, () => pages.next());
      for (let page = await readPage(); !page.done; page = await readPage()) yield page.value;
    },
    list: (ref, ...rest) => sendRequest('list', ref, () => client.list(ref, ...rest)),
    find: (ref, ...rest) => sendRequest('list', ref, () => client.find(ref, ...rest)),
    watch: (ref, ...rest) => sendRequest('watch', ref, () => client.watch(ref, ...rest)),
    get: (ref, ...rest) => sendRequest('get', ref, () => client.get(ref, ...rest)),
    create: (ref, ...rest) => sendRequest('create', ref, () => client.create(ref, ...rest)),
    patch: (ref, ...rest) => sendRequest('patch', ref, () => client.patch(ref, ...rest)),
    delete: (ref, ...rest) => sendRequest('delete', ref, () => client.delete(ref, ...rest)),
  });

  const listDenials = () => [...denials.values()];
  return {
    client: wrapClient(baseClient),
    listDenials,
    /** Adds the denied permissions that the full role has to `known`. Undefined if there are none. */
    listMissing: (known?: Permission[]) =>
      mergePermissions(
        known,
        listDenials().flatMap(({ permission }) => (isInFullRole(permission) ? permission : [])),
      ),
  };
}

export type PermissionTracker = ReturnType<typeof trackPermissions>;
