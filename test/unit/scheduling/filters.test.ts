import { describe, expect, test } from 'vitest';
import { createNodeCheck } from '../../../functions/scheduling/filters.ts';
import { createClusterState } from '../factories.ts';
import {
  createContainer,
  createNodes,
  createSpecPod,
  createTerm,
  HOSTNAME,
  requestResources,
  requireAffinity,
  requireSpread,
  ZONE,
} from './forecast-fixture.ts';

const GIB = 2 ** 30;
const TERMINATING = { metadata: { deletionTimestamp: '2027-01-01T03:00:00Z' } };
const CORDONED_A = { a: { unschedulable: true } };
const TAINTED_A = { a: { taints: [{ key: 'dedicated', value: 'batch', effect: 'NoSchedule' }] } };
const GENERATIONS = {
  a: { labels: { generation: '10' } },
  b: { labels: { generation: '4' } },
  c: { labels: { generation: '' } },
};
const RACK_A = { a: { labels: { rack: 'r1' } } };
const NAMESPACE_LABELS = new Map([['billing', { team: 'red' }]]);

const createPodOn = (nodeName, name, spec?) => createSpecPod(name, { nodeName, ...spec });
const requireNodeTerms = (...nodeSelectorTerms) => ({
  affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms } } },
});
const createNodeTerm = (key, operator, ...values) => ({ matchExpressions: [{ key, operator, values }] });
const createSidecar = (requests, fields?) => createContainer(requests, { restartPolicy: 'Always', ...fields });
const useHostPort = (fields?) => ({ containers: [{ ports: [{ hostPort: 80, ...fields }] }] });
const useVolume = (topology) => ({ volumes: [{ pvcName: 'data', topology: { labels: {}, ...topology } }] });
const occupyPort = (spec) => [createPodOn('a', 'proxy', spec)];
const BILLING_DB = [createPodOn('a', 'db', { metadata: { namespace: 'billing' } })];
const WEB_ON_B = [createPodOn('b', 'web-1')];

/** By filter: a description, the nodes that the filter rejects, and the pod `web-0` with its cluster. */
const CASES = {
  NodeUnschedulable: [
    ['a cordoned node', 'a', { nodes: CORDONED_A }],
    ['a tolerated cordon', '', { nodes: CORDONED_A, spec: { tolerations: [{ operator: 'Exists' }] } }],
  ],
  NodeName: [['a nodeName, which bypasses the cordon', 'bc', { nodes: CORDONED_A, spec: { nodeName: 'a' } }]],
  TaintToleration: [
    ['NoSchedule', 'a', { nodes: TAINTED_A }],
    ['another value', 'a', { nodes: TAINTED_A, spec: { tolerations: [{ key: 'dedicated', value: 'infra' }] } }],
    ['the same value', '', { nodes: TAINTED_A, spec: { tolerations: [{ key: 'dedicated', value: 'batch' }] } }],
    ['PreferNoSchedule', '', { nodes: { a: { taints: [{ key: 'spot', effect: 'PreferNoSchedule' }] } } }],
    ['a NotReady node that has no taint yet', 'a', { nodes: { a: { ready: false } } }],
  ],
  NodeAffinity: [
    ['nodeSelector', 'a', { spec: { nodeSelector: { [ZONE]: 'zone-2' } } }],
    [
      'two terms',
      'c',
      { spec: requireNodeTerms(createNodeTerm(HOSTNAME, 'In', 'a'), createNodeTerm(HOSTNAME, 'In', 'b')) },
    ],
    [
      'matchFields',
      'b',
      { spec: requireNodeTerms({ matchFields: [{ key: 'metadata.name', operator: 'NotIn', values: ['b'] }] }) },
    ],
    ['Gt', 'bc', { nodes: GENERATIONS, spec: requireNodeTerms(createNodeTerm('generation', 'Gt', '4')) }],
    [
      'Lt, with a label that is no integer',
      'ac',
      { nodes: GENERATIONS, spec: requireNodeTerms(createNodeTerm('generation', 'Lt', '5')) },
    ],
    ['an empty term', 'abc', { spec: requireNodeTerms({}) }],
  ],
  NodePorts: [
    ['the same port', 'a', { spec: useHostPort(), existing: occupyPort(useHostPort()) }],
    ['another protocol', '', { spec: useHostPort({ protocol: 'UDP' }), existing: occupyPort(useHostPort()) }],
    [
      'another hostIP',
      '',
      { spec: useHostPort({ hostIP: '10.0.0.1' }), existing: occupyPort(useHostPort({ hostIP: '10.0.0.2' })) },
    ],
    [
      '0.0.0.0',
      'a',
      { spec: useHostPort({ hostIP: '10.0.0.1' }), existing: occupyPort(useHostPort({ hostIP: '0.0.0.0' })) },
    ],
    [
      'a sidecar',
      'a',
      {
        spec: useHostPort(),
        existing: occupyPort({ initContainers: [createSidecar({}, useHostPort().containers[0])] }),
      },
    ],
    [
      'an init container',
      '',
      { spec: useHostPort(), existing: occupyPort({ initContainers: useHostPort().containers }) },
    ],
  ],
  NodeResourcesFit: [
    [
      'an exact fit of fractional cores',
      '',
      {
        spec: requestResources({ cpu: '3700m' }),
        existing: ['100m', '200m'].map((cpu) => createPodOn('a', cpu, requestResources({ cpu }))),
      },
    ],
    [
      'one millicore too many',
      'a',
      { spec: requestResources({ cpu: '4' }), existing: [createPodOn('a', 'db', requestResources({ cpu: '1m' }))] },
    ],
    [
      'a terminating pod',
      'a',
      {
        spec: requestResources({ cpu: '2' }),
        existing: [createPodOn('a', 'db', { ...TERMINATING, ...requestResources({ cpu: '3' }) })],
      },
    ],
    [
      'a zero request on an overcommitted node',
      '',
      { spec: requestResources({ cpu: '0' }), existing: [createPodOn('a', 'db', requestResources({ cpu: '5' }))] },
    ],
    ['the pod count', 'a', { nodes: { a: { allocatable: { pods: 1 } } }, existing: [createPodOn('a', 'db')] }],
    [
      'an extended resource',
      'bc',
      { nodes: { a: { allocatable: { 'example.com/gpu': 1 } } }, spec: requestResources({ 'example.com/gpu': '1' }) },
    ],
  ],
  VolumeBinding: [
    [
      'node affinity',
      'bc',
      { pod: useVolume({ nodeAffinityTerms: [[{ key: ZONE, operator: 'In', values: ['zone-1'] }]] }) },
    ],
  ],
  VolumeZone: [
    ['a zone label', 'a', { pod: useVolume({ labels: { [ZONE]: 'zone-2__zone-3' } }) }],
    ['a beta zone label', 'bc', { pod: useVolume({ labels: { 'failure-domain.beta.kubernetes.io/zone': 'zone-1' } }) }],
  ],
  PodTopologySpread: [
    ['maxSkew 1', 'bc', { spec: requireSpread(), existing: WEB_ON_B }],
    ['maxSkew 2', '', { spec: requireSpread({ maxSkew: 2 }), existing: WEB_ON_B }],
    ['ScheduleAnyway', '', { spec: requireSpread({ whenUnsatisfiable: 'ScheduleAnyway' }), existing: WEB_ON_B }],
    ['an empty selector', '', { spec: requireSpread({ labelSelector: {} }), existing: WEB_ON_B }],
    ['a terminating pod', '', { spec: requireSpread(), existing: [createPodOn('b', 'web-1', TERMINATING)] }],
    [
      'another namespace',
      '',
      { spec: requireSpread(), existing: [createPodOn('b', 'web-1', { metadata: { namespace: 'billing' } })] },
    ],
    [
      'matchLabelKeys',
      '',
      {
        spec: {
          ...requireSpread({ matchLabelKeys: ['revision'] }),
          metadata: { labels: { app: 'web', revision: '2' } },
        },
        existing: WEB_ON_B,
      },
    ],
    ['a missing label', 'bc', { nodes: RACK_A, spec: requireSpread({ topologyKey: 'rack' }) }],
    [
      'minDomains',
      'abc',
      { spec: requireSpread({ minDomains: 3 }), existing: [...WEB_ON_B, createPodOn('a', 'web-2')] },
    ],
    ['a cordoned domain', 'bc', { nodes: CORDONED_A, otherRejected: 'a', spec: requireSpread(), existing: WEB_ON_B }],
    [
      'nodeTaintsPolicy Honor',
      '',
      { nodes: CORDONED_A, otherRejected: 'a', spec: requireSpread({ nodeTaintsPolicy: 'Honor' }), existing: WEB_ON_B },
    ],
    [
      'a domain that nodeSelector excludes',
      '',
      { otherRejected: 'a', spec: { ...requireSpread(), nodeSelector: { [ZONE]: 'zone-2' } }, existing: WEB_ON_B },
    ],
    [
      'nodeAffinityPolicy Ignore',
      'bc',
      {
        otherRejected: 'a',
        spec: { ...requireSpread({ nodeAffinityPolicy: 'Ignore' }), nodeSelector: { [ZONE]: 'zone-2' } },
        existing: WEB_ON_B,
      },
    ],
  ],
  InterPodAffinity: [
    ['affinity by zone', 'a', { spec: requireAffinity('podAffinity', createTerm('web', ZONE)), existing: WEB_ON_B }],
    ['affinity to no pod', 'abc', { spec: requireAffinity('podAffinity', createTerm('db', ZONE)) }],
    ['the first pod', 'bc', { nodes: RACK_A, spec: requireAffinity('podAffinity', createTerm('web', 'rack')) }],
    [
      'terms that match different pods',
      'abc',
      {
        spec: requireAffinity('podAffinity', createTerm('db', ZONE), createTerm('api', ZONE)),
        existing: [createPodOn('a', 'db'), createPodOn('a', 'api')],
      },
    ],
    [
      'anti-affinity to a terminating pod',
      'bc',
      {
        spec: requireAffinity('podAntiAffinity', createTerm('web', ZONE)),
        existing: [createPodOn('b', 'web-1', TERMINATING)],
      },
    ],
    [
      'another namespace',
      '',
      { spec: requireAffinity('podAntiAffinity', createTerm('db', ZONE)), existing: BILLING_DB },
    ],
    [
      'namespaces',
      'a',
      {
        spec: requireAffinity('podAntiAffinity', createTerm('db', ZONE, { namespaces: ['billing'] })),
        existing: BILLING_DB,
      },
    ],
    [
      'an empty namespaceSelector',
      'a',
      {
        spec: requireAffinity('podAntiAffinity', createTerm('db', ZONE, { namespaceSelector: {} })),
        existing: BILLING_DB,
      },
    ],
    ...[
      ['red', 'a'],
      ['blue', ''],
    ].map(([team, rejected]) => [
      `a namespaceSelector on team ${team}`,
      rejected,
      {
        spec: requireAffinity(
          'podAntiAffinity',
          createTerm('db', ZONE, { namespaceSelector: { matchLabels: { team } } }),
        ),
        existing: BILLING_DB,
      },
    ]),
    [
      "an existing pod's anti-affinity",
      'bc',
      { existing: [createPodOn('b', 'db', requireAffinity('podAntiAffinity', createTerm('web', ZONE)))] },
    ],
  ],
};

describe.each(Object.entries(CASES))('%s', (filter, cases) => {
  test.each(cases)(
    'with %s, rejects the nodes %j',
    (_, expectedNames, { spec, pod, nodes, existing, otherRejected = '' }) => {
      const cluster = createClusterState(createNodes(nodes), existing, { namespaceLabels: NAMESPACE_LABELS });
      const checkNode = createNodeCheck(createSpecPod('web-0', spec, pod), cluster);
      const listNames = (predicate) =>
        cluster.nodeInfos
          .filter((nodeInfo) => predicate(checkNode(nodeInfo, [])))
          .map(({ node }) => node.name)
          .join('');

      expect(listNames((failure) => failure?.filter === filter)).toBe(expectedNames);
      expect(listNames((failure) => failure && failure.filter !== filter)).toBe(otherRejected);
    },
  );
});

test.each([
  [
    'an init container after a sidecar',
    { initContainers: [createSidecar({ cpu: '1' }), createContainer({ cpu: '3' })] },
    { cpu: 4 },
  ],
  [
    'an init container before a sidecar',
    { initContainers: [createContainer({ cpu: '3' }), createSidecar({ cpu: '1' })] },
    { cpu: 3 },
  ],
  [
    'a sidecar and a container',
    { initContainers: [createSidecar({ cpu: '1' })], ...requestResources({ cpu: '2' }) },
    { cpu: 3 },
  ],
  [
    'pod-level resources',
    { resources: { requests: { cpu: '2' } }, ...requestResources({ cpu: '1', memory: '1Gi' }) },
    { cpu: 2, memory: GIB },
  ],
  ['overhead', { overhead: { cpu: '1', memory: '1Gi' }, ...requestResources({ cpu: '1' }) }, { cpu: 2, memory: GIB }],
  [
    'an unfinished resize',
    { status: { containerStatuses: [createContainer({ cpu: '2' })] }, ...requestResources({ cpu: '1' }) },
    { cpu: 2 },
  ],
])('the requests of a pod with %s', (_, spec, expected) => {
  expect(createSpecPod('web', spec).requests).toEqual(expected);
});
