// Identities with smaller roles than that of `spillway rbac`, enforced by the API server's RBAC authorizer.
import { PERMISSIONS } from '../../functions/kubernetes/rbac.ts';
import { formatPermission, getApiGroup } from '../../functions/kubernetes/resources.ts';
import { waitUntil } from '../testenv/processes.ts';

const RBAC_GROUP = 'rbac.authorization.k8s.io';

const createRule = (apiGroup, resource, ...verbs) => ({ apiGroups: [apiGroup], resources: [resource], verbs });

/** The requests of k8s.io/kubectl/pkg/drain. It deletes pods only with --disable-eviction. */
export const KUBECTL_RULES = [
  createRule('', 'nodes', 'get', 'patch'),
  createRule('', 'pods', 'get', 'list', 'delete'),
  createRule('', 'pods/eviction', 'create'),
  createRule('apps', 'daemonsets', 'get'),
];

/** The rules of the full role, by permission, such as `list nodes`. */
export const FULL_RULES = new Map(
  PERMISSIONS.flatMap(([ref, verbs]) =>
    verbs.map((verb) => {
      const permission = formatPermission({ verb, ...ref });
      return [permission, createRule(getApiGroup(ref), permission.split(' ')[1], verb)];
    }),
  ),
);

export const omitRules = (...permissions) =>
  [...FULL_RULES].flatMap(([permission, rule]) => (permissions.includes(permission) ? [] : rule));

/** Grants `rules` to the group `name`, in `namespace` or cluster-wide, and waits until the last one is in effect. */
export async function grantRules({ cluster }, name, rules, namespace?) {
  const kind = namespace ? 'Role' : 'ClusterRole';
  const shared = { apiVersion: `${RBAC_GROUP}/v1`, metadata: { name, namespace } };
  await cluster.apply([
    { ...shared, kind, rules },
    {
      ...shared,
      kind: `${kind}Binding`,
      roleRef: { apiGroup: RBAC_GROUP, kind, name },
      subjects: [{ apiGroup: RBAC_GROUP, kind: 'Group', name }],
    },
  ]);
  const { apiGroups, resources, verbs } = rules.at(-1);
  const [resource, subresource] = resources[0].split('/');
  const resourceAttributes = { group: apiGroups[0], resource, subresource, verb: verbs[0], namespace };
  await waitUntil(`the role ${name} to take effect`, async () => {
    const review = { spec: { groups: [name], resourceAttributes } };
    return (await cluster.api.post('/apis/authorization.k8s.io/v1/subjectaccessreviews', review)).status.allowed;
  });
}

/** Returns the flags of an identity that has only `rules`. */
export async function createRoleFlags(env, name, rules) {
  await grantRules(env, name, rules);
  return [
    '--kubeconfig',
    env.cluster.createKubeconfig({ user: 'spillway', groups: [name], server: env.proxy.endpoint }),
  ];
}
