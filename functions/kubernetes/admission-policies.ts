import { LOAD_BALANCER_EXCLUSION_LABEL, OUT_OF_SERVICE_TAINT } from '../api/node-annotation.ts';
import { SURGE_RESERVATION_ANNOTATION, SURGED_ANNOTATION } from '../api/pod-annotations.ts';
import { TEMPLATE_HASH_LABEL } from '../model/pod.ts';

const API_VERSION = 'admissionregistration.k8s.io/v1';

/** `rules` has CEL expressions, keyed by their denial messages. */
function createPolicy(
  name: string,
  group: string,
  operations: [string, string][],
  variables: Record<string, string>,
  rules: Record<string, string>,
) {
  const resourceRules = operations.map(([operation, resource]) => ({
    apiGroups: [''],
    apiVersions: ['v1'],
    operations: [operation],
    resources: [resource],
  }));
  const spec = {
    failurePolicy: 'Fail',
    matchConstraints: { resourceRules },
    matchConditions: [{ name: 'is-spillway', expression: `${JSON.stringify(group)} in request.userInfo.groups` }],
    variables: Object.entries(variables).map(([key, expression]) => ({ name: key, expression })),
    validations: Object.entries(rules).map(([message, expression]) => ({
      message: `Spillway may ${message}`,
      expression,
    })),
  };
  return [
    { apiVersion: API_VERSION, kind: 'ValidatingAdmissionPolicy', metadata: { name }, spec },
    {
      apiVersion: API_VERSION,
      kind: 'ValidatingAdmissionPolicyBinding',
      metadata: { name },
      spec: { policyName: name, validationActions: ['Deny'] },
    },
  ];
}

/** A CEL expression for the keys of a map field whose values the request changes. */
const listChangedKeys = (map: string) => {
  const [after, before] = [`object.${map}.orValue({})`, `oldObject.${map}.orValue({})`];
  return `${after}.filter(k, ${after}[?k] != ${before}[?k]) + ${before}.filter(k, !(k in ${after}))`;
};
const requireUnchanged = (list: string) => `object.${list}.orValue([]) == oldObject.${list}.orValue([])`;
const CHANGED_KEY_VARIABLES = {
  labels: listChangedKeys('metadata.?labels'),
  annotations: listChangedKeys('metadata.?annotations'),
};

function createNodePolicy(name: string, group: string) {
  const { key, value } = OUT_OF_SERVICE_TAINT;
  const isOwnTaint = `t.effect != 'NoExecute' && (t.key.startsWith('spillway/') || t.key == '${key}' && t.?value == optional.of('${value}'))`;
  const listForeignTaints = (node: string) => `${node}.spec.?taints.orValue([]).filter(t, !(${isOwnTaint}))`;
  const requireSameSpec = (a: string, b: string) =>
    `dyn(${a}.spec).all(k, k in ['unschedulable', 'taints'] || dyn(${a}.spec)[?k] == dyn(${b}.spec)[?k])`;
  return createPolicy(name, group, [['UPDATE', 'nodes']], CHANGED_KEY_VARIABLES, {
    'change only its own labels': `variables.labels.all(k, k.startsWith('spillway/') || k == '${LOAD_BALANCER_EXCLUSION_LABEL}')`,
    'change only its own annotations': "variables.annotations.all(k, k.startsWith('spillway/'))",
    'not change finalizers or owners': `${requireUnchanged('metadata.?finalizers')} && ${requireUnchanged('metadata.?ownerReferences')}`,
    'change only the cordon and taints': `${requireSameSpec('object', 'oldObject')} && ${requireSameSpec('oldObject', 'object')}`,
    'change only its own taints, and set none that evicts': `${listForeignTaints('object')} == ${listForeignTaints('oldObject')}`,
  });
}

function createPodPolicy(name: string, group: string) {
  const getHashLabel = (pod: string) => `${pod}.metadata.?labels[?'${TEMPLATE_HASH_LABEL}']`;
  const getHashAnnotation = (pod: string) => `${pod}.metadata.?annotations[?'${SURGED_ANNOTATION}']`;
  const requireMove = (from: typeof getHashLabel, to: typeof getHashLabel) =>
    `${from('oldObject')}.hasValue() && !${from('object')}.hasValue() && !${to('oldObject')}.hasValue() && ${to('object')} == ${from('oldObject')}`;
  const variables = {
    ...CHANGED_KEY_VARIABLES,
    owners: 'object.metadata.?ownerReferences.orValue([])',
    oldOwners: 'oldObject.metadata.?ownerReferences.orValue([])',
    surge: requireMove(getHashLabel, getHashAnnotation),
    undo: requireMove(getHashAnnotation, getHashLabel),
  };
  const isOwnDeployment = `o.kind == 'Deployment' && variables.oldOwners.exists(old, old.kind == 'ReplicaSet' && old.name == o.name + '-' + ${getHashLabel('oldObject')}.value())`;
  return createPolicy(name, group, [['UPDATE', 'pods']], variables, {
    'change only the template hash, to surge a pod or undo that': `variables.labels.all(k, k == '${TEMPLATE_HASH_LABEL}' && (variables.surge || variables.undo))`,
    'change only its own annotations': `variables.annotations.all(k, k == '${SURGE_RESERVATION_ANNOTATION}' || k == '${SURGED_ANNOTATION}' && (variables.surge || variables.undo))`,
    'not change finalizers': requireUnchanged('metadata.?finalizers'),
    "not change a pod's spec": 'object.spec == oldObject.spec',
    'change owners only from a ReplicaSet to its Deployment, and back': [
      'variables.owners == variables.oldOwners',
      `variables.surge && variables.oldOwners.all(o, o in variables.owners || o.kind == 'ReplicaSet') && variables.owners.all(o, o in variables.oldOwners || ${isOwnDeployment})`,
      "variables.undo && variables.owners == variables.oldOwners.filter(o, o.kind != 'Deployment')",
    ].join(' || '),
  });
}

function createRemovalPolicy(name: string, group: string) {
  const operations: [string, string][] = [
    ['DELETE', 'pods'],
    ['CREATE', 'pods/eviction'],
  ];
  const variables = {
    options: "request.operation == 'DELETE' ? dyn(request.options) : dyn(object).?deleteOptions.orValue({})",
  };
  // Before admission, the API server sets a grace period of 0 for a pod that has no running containers.
  const hasNoContainers =
    "!has(dyn(oldObject).spec.nodeName) || dyn(oldObject).status.phase in ['Succeeded', 'Failed'] || dyn(oldObject).spec.terminationGracePeriodSeconds == 0";
  return createPolicy(name, group, operations, variables, {
    'remove a pod only by its UID': 'variables.options.?preconditions.?uid.hasValue()',
    'not remove a running pod without a grace period': `variables.options.?gracePeriodSeconds.orValue(1) > 0 || request.operation == 'DELETE' && (${hasNoContainers})`,
  });
}

/** RBAC cannot limit what a patch changes, so these ValidatingAdmissionPolicies do. */
export const createAdmissionPolicies = (namePrefix: string, group: string) => [
  ...createNodePolicy(`${namePrefix}-nodes`, group),
  ...createPodPolicy(`${namePrefix}-pods`, group),
  ...createRemovalPolicy(`${namePrefix}-removals`, group),
];
