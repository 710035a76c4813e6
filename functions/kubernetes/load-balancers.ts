import type { V1Ingress, V1Service } from '@kubernetes/client-node';
import { describeService } from '../messages/wait-reasons.ts';
import { createSelector } from '../model/selector.ts';
import type { LocalTrafficService } from '../model/workload.ts';
import type { Client } from './client.ts';
import { ignoreStatusCodes } from './errors.ts';
import { INGRESSES, SERVICES } from './resources.ts';
import { createTolerantConverter } from './tolerant-converter.ts';

const TARGET_TYPE_ANNOTATION = 'service.beta.kubernetes.io/aws-load-balancer-nlb-target-type';
const TYPE_ANNOTATION = 'service.beta.kubernetes.io/aws-load-balancer-type';
const ALB_PREFIX = 'alb.ingress.kubernetes.io/';
const ALB_TARGET_TYPE_ANNOTATION = `${ALB_PREFIX}target-type`;

/** Keeps the Services that have a node port, which instance targets need. */
function convertService({ metadata, spec }: V1Service) {
  if (!spec?.ports?.some(({ nodePort }) => nodePort)) return undefined;
  const { namespace = '', name = '', annotations = {} } = metadata ?? {};
  const hasIpTargets = annotations[TARGET_TYPE_ANNOTATION] === 'ip' || annotations[TYPE_ANNOTATION] === 'nlb-ip';
  return {
    namespace,
    name,
    selector: createSelector(spec.selector),
    isLocal: spec.externalTrafficPolicy === 'Local',
    isNodePort: spec.type === 'NodePort',
    hasInstanceTargets: spec.type === 'LoadBalancer' && !hasIpTargets,
    albTargetType: annotations[ALB_TARGET_TYPE_ANNOTATION],
  };
}

function convertAlbIngress({ metadata, spec }: V1Ingress) {
  const { namespace, annotations = {} } = metadata ?? {};
  const className = spec?.ingressClassName ?? annotations['kubernetes.io/ingress.class'] ?? '';
  // An IngressClass can have any name, and an Ingress of the default class has none.
  const isAlb =
    className === '' || /\balb\b/.test(className) || Object.keys(annotations).some((key) => key.startsWith(ALB_PREFIX));
  if (!isAlb) return undefined;
  const paths = (spec?.rules ?? []).flatMap(({ http }) => http?.paths ?? []);
  const serviceNames = [spec?.defaultBackend, ...paths.map(({ backend }) => backend)].map(
    (each) => each?.service?.name,
  );
  const actions = Object.entries(annotations).filter(([key]) => key.startsWith(`${ALB_PREFIX}actions.`));
  return {
    targetType: annotations[ALB_TARGET_TYPE_ANNOTATION],
    routesTo: (service: { namespace: string; name: string }) =>
      service.namespace === namespace &&
      (serviceNames.includes(service.name) || actions.some(([, action]) => action.includes(`"${service.name}"`))),
  };
}

export interface LoadBalancers {
  /** One Service whose load balancer sends traffic to nodes, or null if there is none. */
  description: string | null;
  localTrafficServices: LocalTrafficService[];
}

/** Without the permission to list Ingresses, every NodePort Service is assumed to be behind an ALB. */
export async function readLoadBalancers(client: Client): Promise<LoadBalancers> {
  const services = await client.list(SERVICES, createTolerantConverter(convertService));
  const ingresses = services.some(({ hasInstanceTargets }) => !hasInstanceTargets)
    ? await client.list(INGRESSES, createTolerantConverter(convertAlbIngress)).catch(ignoreStatusCodes(403))
    : [];
  // The Service's annotation overrides that of the Ingress, and the controller's default is `instance`.
  const targeted = services.filter(
    (service) =>
      service.hasInstanceTargets ||
      (ingresses?.some(
        ({ routesTo, targetType }) => routesTo(service) && (service.albTargetType ?? targetType) !== 'ip',
      ) ??
        service.isNodePort),
  );
  return {
    description: targeted[0] ? describeService(targeted[0]) : null,
    localTrafficServices: targeted.filter(({ isLocal, selector }) => isLocal && selector.length > 0),
  };
}
